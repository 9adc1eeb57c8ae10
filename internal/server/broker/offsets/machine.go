package offsets

import (
	"encoding/json"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/locks"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

const formatVersion = 1

// change is the stored form of a change, and of a snapshot.
type change struct {
	Version int `json:"v"`
	// Deletions is the table's count when Commits were gathered. If it has moved on, they are void.
	Deletions uint64   `json:"deletions,omitempty"`
	Commits   []commit `json:"commits,omitempty"`
	// Reset marks Commits as an administrator's, which no deletion voids.
	Reset bool `json:"reset,omitempty"`
	// Locks are those of ordered consumers.
	Locks []locks.Record `json:"locks,omitempty"`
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
	// Reset is the one that the consumer had heard of or, in a snapshot, the one that is pending.
	Reset ResetID `json:"r,omitempty"`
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

// Reset returns the change that moves a group's offsets. Each then ignores commits until a consumer has heard of it.
func (t *Table) Reset(targets map[Key]int64) store.Change {
	t.mu.Lock()
	c := change{Reset: true, Deletions: t.deletions}
	t.mu.Unlock()
	for k, offset := range targets {
		c.Commits = append(c.Commits, commit{Group: k.Group, Topic: k.Topic, Queue: k.Queue, Offset: offset})
	}
	return c.encode()
}

// Heard returns the change that ends a pending reset, because a pop starts from its offset.
func (t *Table) Heard(k Key, at Position) store.Change {
	t.mu.Lock()
	defer t.mu.Unlock()
	return change{Deletions: t.deletions, Commits: []commit{{k.Group, k.Topic, k.Queue, at.Offset, at.Reset}}}.encode()
}

// RecordLocks returns the change that stores grants and releases of queue locks.
func RecordLocks(records []locks.Record) store.Change { return change{Locks: records}.encode() }

func (t *Table) Apply(a store.Applied) error {
	c, err := decode(a.Data)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(c.Locks) > 0:
		t.Locks.Apply(c.Locks)
	case c.Reset:
		for _, target := range c.Commits {
			s := t.ensure(target.key())
			*s = slot{key: s.key, stored: target.Offset, reset: ResetID(a.Offset + 1), noted: none, pulled: none}
			delete(t.dirty, s)
		}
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

func (c commit) key() Key { return Key{c.Group, c.Topic, c.Queue} }

func (t *Table) store(commits []commit) {
	for _, c := range commits {
		s := t.ensure(c.key())
		if s.reset != 0 && s.reset != c.Reset {
			continue
		}
		s.stored, s.reset, s.told = c.Offset, 0, false
		if s.noted == c.Offset {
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

func (t *Table) Snapshot() store.Snapshot {
	t.mu.Lock()
	c := change{Deletions: t.deletions, Locks: t.Locks.Records()}
	t.eachSlot(func(s *slot) {
		if s.stored != none {
			c.Commits = append(c.Commits, commit{s.key.Group, s.key.Topic, s.key.Queue, s.stored, s.reset})
		}
	})
	t.mu.Unlock()
	return store.InOnePiece(func() []byte { return c.encode().Data })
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
	for _, saved := range c.Commits {
		s := t.ensure(saved.key())
		s.stored, s.reset = saved.Offset, saved.Reset
	}
	t.Locks.Restore(c.Locks)
	return nil
}

// gather returns the change that stores every noted commit. They stay noted until it is applied.
func (t *Table) gather() change {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := change{Deletions: t.deletions}
	for s := range t.dirty {
		c.Commits = append(c.Commits, commit{s.key.Group, s.key.Topic, s.key.Queue, s.noted, s.reset})
	}
	return c
}

func (t *Table) mayHaveVoided(c change) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return c.Deletions != t.deletions
}
