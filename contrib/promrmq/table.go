package promrmq

import (
	"strings"
	"sync"
)

// maxEntries bounds a table, since topics can be made without limit. The rest share one entry.
const maxEntries = 500

// source is what a hook is about, in its client's plain names. Sends have no group.
type source struct{ namespace, group, topic string }

type labels struct{ group, topic string }

// table keeps the series of each source. An entry stays for good, so that a gauge falls where it rose.
type table[Series any] struct {
	create func(labels) *Series

	mu      sync.RWMutex
	entries map[source]*Series
	other   *Series // set once the table is full
}

func (t *table[Series]) of(s source) *Series {
	t.mu.RLock()
	found := t.find(s)
	t.mu.RUnlock()
	if found != nil {
		return found
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if found = t.find(s); found != nil {
		return found
	}
	if len(t.entries) == maxEntries {
		t.other = t.create(labels{"(other)", "(other)"})
		return t.other
	}
	if t.entries == nil {
		t.entries = make(map[source]*Series)
	}
	s.topic = strings.Clone(s.topic) // It may be part of a message's memory.
	t.entries[s] = t.create(labels{group: s.fullName(s.group), topic: s.fullName(s.topic)})
	return t.entries[s]
}

func (t *table[Series]) find(s source) *Series {
	if found := t.entries[s]; found != nil {
		return found
	}
	return t.other
}

// fullName returns a name as brokers know it. A topic can come from a message's properties, so it may not be UTF-8.
func (s source) fullName(name string) string {
	name = strings.ToValidUTF8(name, "\ufffd")
	if s.namespace == "" {
		return name
	}
	var kind string
	for _, derived := range [...]string{"%RETRY%", "%DLQ%"} {
		if group, found := strings.CutPrefix(name, derived); found && kind == "" {
			kind, name = derived, group
		}
	}
	return kind + s.namespace + "%" + strings.TrimPrefix(name, s.namespace+"%")
}
