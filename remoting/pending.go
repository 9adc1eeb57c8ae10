package remoting

import "math"

// pendingCalls holds calls by their opaque numbers. It chooses each number so that its low bits are a free slot,
// which spares the hashing of a map. The zero value is empty.
type pendingCalls struct {
	slots []*call // a power of two of them, at most half in use
	count int
	last  int32 // the latest number
}

const minSlots, maxIdleSlots = 16, 4096

func (p *pendingCalls) slot(opaque int32) **call { return &p.slots[int(opaque)&(len(p.slots)-1)] }

// next returns a number that no pending call has, even after the counter wraps.
func (p *pendingCalls) next() int32 {
	if 2*p.count >= len(p.slots) {
		p.grow()
	}
	for {
		if p.last = (p.last + 1) & math.MaxInt32; *p.slot(p.last) == nil {
			return p.last
		}
	}
}

// grow cannot cause a collision: numbers that differ in their low bits differ in more of them too.
func (p *pendingCalls) grow() {
	old := p.slots
	p.slots = make([]*call, max(2*len(old), minSlots))
	for _, k := range old {
		if k != nil {
			*p.slot(k.opaque) = k
		}
	}
}

// add takes a call whose number has just come from next.
func (p *pendingCalls) add(k *call) {
	*p.slot(k.opaque) = k
	p.count++
}

// find returns the call with that number, or nil.
func (p *pendingCalls) find(opaque int32) *call {
	if p.count == 0 {
		return nil
	}
	if k := *p.slot(opaque); k != nil && k.opaque == opaque {
		return k
	}
	return nil
}

// take is find, and removes the call.
func (p *pendingCalls) take(opaque int32) *call {
	k := p.find(opaque)
	if k != nil {
		*p.slot(opaque) = nil
		p.count--
	}
	if p.count == 0 && len(p.slots) > maxIdleSlots {
		p.slots = nil
	}
	return k
}

// all yields every call. It may be taken meanwhile.
func (p *pendingCalls) all(yield func(*call) bool) {
	for _, k := range p.slots {
		if k != nil && !yield(k) {
			return
		}
	}
}
