// Package metadata is the store's machine for a broker's topics and consumer groups.
package metadata

import (
	"maps"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Table holds the topics and groups. The values it hands out are shared, and never change: an update replaces them.
type Table struct {
	mu      sync.RWMutex
	topics  map[string]*protocol.TopicConfig
	groups  map[string]*protocol.GroupConfig
	version protocol.DataVersion
}

func NewTable() *Table {
	return &Table{topics: make(map[string]*protocol.TopicConfig), groups: make(map[string]*protocol.GroupConfig)}
}

// Topic returns nil for an unknown topic.
func (t *Table) Topic(name string) *protocol.TopicConfig {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.topics[name]
}

// Group returns nil for an unknown group.
func (t *Table) Group(name string) *protocol.GroupConfig {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.groups[name]
}

func (t *Table) Topics() map[string]*protocol.TopicConfig {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.topics)
}

func (t *Table) Groups() map[string]*protocol.GroupConfig {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.groups)
}

func (t *Table) Counts() (topics, groups int) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.topics), len(t.groups)
}

// Version moves with every change.
func (t *Table) Version() protocol.DataVersion {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.version
}

// TopicOf is Topic for a name in bytes, and does not allocate.
func (t *Table) TopicOf(name []byte) *protocol.TopicConfig {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.topics[string(name)]
}
