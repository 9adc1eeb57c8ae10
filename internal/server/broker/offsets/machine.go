package offsets

import (
	"encoding/json"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

const formatVersion = 1

// change is the stored form of a change, and of a snapshot.
type change struct {
	Version int `json:"v"`
	// Deletions is the table's count when Commits were gathered. If it has moved on, they are void.
	Deletions uint64   `json:"deletions,omitempty"`
	Commits   []commit `json:"commits,omitempty"`
	// DeleteGroup and DeleteTopic delete offsets; the latter those of the queues from FromQueue up.
	DeleteGroup string `json:"deleteGroup,omitempty"`
	DeleteTopic string `json:"deleteTopic,omitempty"`
	FromQueue   int32  `json:"fromQueue,omitempty"`
}

type commit struct {
	Group  string `json:"g"`
	Topic  string `json:"t"`
	Queue  int32  `json:"q"`
	Offset int64  `json:"o"`
}

func (c change) encode() store.Change {
	c.Version = formatVersion
	data, _ := json.Marshal(c) // strings and integers always encode
	return store.Change{Machine: store.MachineOffsets, Data: data}
}

func decode(data []byte) (change, error) {
	var c change
	err := json.Unmarshal(data, &c)
	if err = store.CheckJSON(err, c.Version, formatVersion); err != nil {
		return c, fmt.Errorf("consumer offsets: %w", err)
	}
	return c, nil
}

// DeleteGroup returns the change that forgets a group's offsets.
func DeleteGroup(group string) store.Change { return change{DeleteGroup: group}.encode() }

// DeleteQueues returns the change that forgets every group's offsets in a topic's queues from fromQueue up.
func DeleteQueues(topic string, fromQueue int32) store.Change {
	return change{DeleteTopic: topic, FromQueue: fromQueue}.encode()
}

func (t *Table) Apply(a store.Applied) error {
	c, err := decode(a.Data)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case c.DeleteGroup != "":
		t.deletions++
		for topic := range t.groups[c.DeleteGroup] {
			t.deleteQueues(c.DeleteGroup, topic, 0)
		}
	case c.DeleteTopic != "":
		t.deletions++
		for group := range t.groups {
			t.deleteQueues(group, c.DeleteTopic, c.FromQueue)
		}
	case c.Deletions == t.deletions:
		t.store(c.Commits)
	}
	return nil
}

func (t *Table) store(commits []commit) {
	for _, c := range commits {
		s := t.ensure(Key{c.Group, c.Topic, c.Queue})
		if s.stored = c.Offset; s.noted == c.Offset {
			s.noted = none
			delete(t.dirty, s)
		}
	}
}

func (t *Table) deleteQueues(group, topic string, fromQueue int32) {
	queues := t.groups[group][topic]
	for id, s := range queues {
		if id >= fromQueue {
			delete(queues, id)
			delete(t.dirty, s)
		}
	}
	if len(queues) == 0 {
		delete(t.groups[group], topic)
	}
	if len(t.groups[group]) == 0 {
		delete(t.groups, group)
	}
}

func (t *Table) Snapshot() []byte {
	t.mu.Lock()
	c := change{Deletions: t.deletions}
	t.eachSlot(func(s *slot) {
		if s.stored != none {
			c.Commits = append(c.Commits, commit{s.key.Group, s.key.Topic, s.key.Queue, s.stored})
		}
	})
	t.mu.Unlock()
	return c.encode().Data
}

func (t *Table) Restore(snapshot []byte) error {
	c, err := decode(snapshot)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.groups)
	clear(t.dirty)
	t.deletions = c.Deletions
	t.store(c.Commits)
	return nil
}

// gather returns the change that stores every noted commit. They stay noted until it is applied.
func (t *Table) gather() change {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := change{Deletions: t.deletions}
	for s := range t.dirty {
		c.Commits = append(c.Commits, commit{s.key.Group, s.key.Topic, s.key.Queue, s.noted})
	}
	return c
}

func (t *Table) mayHaveVoided(c change) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return c.Deletions != t.deletions
}
