package metadata

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const formatVersion = 1

// change is the stored form of a change, and of a snapshot. Topics and groups keep their JSON names of the wire.
type change struct {
	Version int                     `json:"v"`
	Topics  []*protocol.TopicConfig `json:"topics,omitempty"`
	Groups  []*protocol.GroupConfig `json:"groups,omitempty"`
	// Update replaces what exists, and reads attributes as edits. Without it, what exists stays.
	Update      bool   `json:"update,omitempty"`
	DeleteTopic string `json:"deleteTopic,omitempty"`
	DeleteGroup string `json:"deleteGroup,omitempty"`

	TableVersion protocol.DataVersion `json:"tableVersion,omitzero"`
}

// CreateTopic returns the change that adds a topic, unless it exists by then.
func CreateTopic(topic *protocol.TopicConfig) store.Change {
	return change{Topics: []*protocol.TopicConfig{topic}}.encode()
}

// UpdateTopic returns the change that adds or replaces a topic. Its attributes are edits: "+key" sets, "-key" removes.
func UpdateTopic(topic *protocol.TopicConfig) store.Change {
	return change{Topics: []*protocol.TopicConfig{topic}, Update: true}.encode()
}

func DeleteTopic(name string) store.Change { return change{DeleteTopic: name}.encode() }

// CreateGroup is CreateTopic for a group.
func CreateGroup(group *protocol.GroupConfig) store.Change {
	return change{Groups: []*protocol.GroupConfig{group}}.encode()
}

// UpdateGroup is UpdateTopic for a group.
func UpdateGroup(group *protocol.GroupConfig) store.Change {
	return change{Groups: []*protocol.GroupConfig{group}, Update: true}.encode()
}

func DeleteGroup(name string) store.Change { return change{DeleteGroup: name}.encode() }

func (c change) encode() store.Change {
	c.Version = formatVersion
	data, _ := json.Marshal(c) // strings, integers and booleans always encode
	return store.Change{Machine: store.MachineMetadata, Data: data}
}

func decode(data []byte) (change, error) {
	var c change
	err := json.Unmarshal(data, &c)
	switch err = store.CheckJSON(err, c.Version, formatVersion); {
	case err != nil:
		return c, fmt.Errorf("topics and groups: %w", err)
	case slices.Contains(c.Topics, nil) || slices.Contains(c.Groups, nil):
		return c, fmt.Errorf("topics and groups: %.80q holds a null", data)
	}
	return c, nil
}

func (t *Table) Apply(a store.Applied) error {
	c, err := decode(a.Data)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.apply(c)
	t.version = protocol.DataVersion{Counter: t.version.Counter + 1, Time: a.Time}
	return nil
}

func (t *Table) apply(c change) {
	for _, topic := range c.Topics {
		old := t.topics[topic.Name]
		if c.Update {
			topic.Attributes = edit(valueOf(old).Attributes, topic.Attributes)
		}
		if old == nil || c.Update {
			t.topics[topic.Name] = topic
		}
	}
	for _, group := range c.Groups {
		old := t.groups[group.Name]
		if c.Update {
			group.Attributes = EditedAttributes(old, group)
		}
		if old == nil || c.Update {
			t.groups[group.Name] = group
		}
	}
	delete(t.topics, c.DeleteTopic)
	delete(t.groups, c.DeleteGroup)
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// edit also takes a bare key as one to set, since tools send back the attributes that they read.
func edit(old, edits map[string]string) map[string]string {
	attributes := make(map[string]string)
	maps.Copy(attributes, old)
	for _, key := range slices.Sorted(maps.Keys(edits)) {
		if name, removed := strings.CutPrefix(key, "-"); removed {
			delete(attributes, name)
		} else {
			attributes[strings.TrimPrefix(key, "+")] = edits[key]
		}
	}
	return attributes
}

func (t *Table) Snapshot() store.Snapshot {
	t.mu.RLock()
	c := change{Topics: slices.Collect(maps.Values(t.topics)), Groups: slices.Collect(maps.Values(t.groups)), TableVersion: t.version}
	t.mu.RUnlock()
	return store.InOnePiece(func() []byte { return c.encode().Data })
}

func (t *Table) Restore(snapshot []byte) error {
	c, err := decode(snapshot)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	clear(t.topics)
	clear(t.groups)
	t.apply(c)
	t.version = c.TableVersion
	return nil
}

// EditedAttributes returns the attributes that old, which may be nil, would have after UpdateGroup(update).
func EditedAttributes(old, update *protocol.GroupConfig) map[string]string {
	return edit(valueOf(old).Attributes, update.Attributes)
}
