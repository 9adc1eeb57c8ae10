package rmqtest

import (
	"fmt"
	"sync"
	"testing"
)

// panicReport fails the tests that are running when a server panics.
type panicReport struct {
	mu      sync.Mutex
	running map[testing.TB]bool
	// unreported is the first panic that came while no test ran.
	unreported error
}

func (p *panicReport) watch(t testing.TB) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running == nil {
		p.running = make(map[testing.TB]bool)
	}
	p.running[t] = true
	t.Cleanup(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.running, t)
	})
}

func (p *panicReport) add(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t := range p.running {
		t.Errorf("rmqtest: a server has met a bug: %v", err)
	}
	if len(p.running) == 0 && p.unreported == nil {
		p.unreported = fmt.Errorf("a server has met a bug: %w", err)
	}
}

func (p *panicReport) rest() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unreported
}
