package store

import (
	"slices"
	"sync"
)

// maxNotedKeys bounds the keys of the span being noted, and those of all that wait for their files.
// A span beyond either limit is read back from the log instead.
const maxNotedKeys = 1 << 20

// keyNotes gathers the keys of entries as they commit, which costs a fraction of reading them back.
type keyNotes struct {
	open spanKeys // guarded by the append lock

	mu    sync.Mutex
	ended []spanKeys // in log order
}

// add notes an entry of g, and ends its span once that has spanBytes.
func (n *keyNotes) add(g *segment, offset int64, e rawEntry, spanBytes int64) {
	if offset != n.open.to || len(n.open.rows) >= maxNotedKeys {
		n.open = spanKeys{span: span{offset, offset}}
	} else if offset == g.base && offset > n.open.from {
		n.endSpan()
	}
	n.open.add(offset, e)
	if n.open.to-n.open.from >= spanBytes {
		n.endSpan()
	}
}

func (n *keyNotes) endSpan() {
	ended := n.open
	n.open = spanKeys{span: span{ended.to, ended.to}, rows: make([]keyRow, 0, len(ended.rows))}
	n.mu.Lock()
	defer n.mu.Unlock()
	held := len(ended.rows) + 1
	for _, waiting := range n.ended {
		held += len(waiting.rows) + 1
	}
	if held <= maxNotedKeys {
		n.ended = append(n.ended, ended)
	}
}

// take returns the keys of a first part of p. If they were not noted, it returns only the span to read:
// p, up to where noted spans begin.
func (n *keyNotes) take(p span) (keys spanKeys, noted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, waiting := range n.ended {
		switch {
		case waiting.from == p.from && waiting.to <= p.to:
			n.ended = slices.Delete(n.ended, i, i+1)
			return waiting, true
		case waiting.from > p.from:
			p.to = min(p.to, waiting.from)
		case waiting.to > p.from:
			p.to = min(p.to, waiting.to)
		}
	}
	return spanKeys{span: p}, false
}

// forget drops the ended spans that are unwanted.
func (n *keyNotes) forget(unwanted func(span) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ended = slices.DeleteFunc(n.ended, func(keys spanKeys) bool { return unwanted(keys.span) })
}
