package producer

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// sweepInterval is how often idle topics are dropped. A topic goes when a whole interval has passed without a use.
const sweepInterval = 10 * time.Minute

// topic is what a producer keeps about a topic while it sends to it.
// A send may outlive its topic's place in the table, so nothing here may be needed for the order of a key.
type topic struct {
	name, wire string
	wireBytes  []byte
	used       atomic.Bool // since the last sweep

	turn         atomic.Uint64 // of the round robin
	fallbackTurn atomic.Uint64 // of the round robin that leaves out failed brokers
	keyed        atomic.Bool   // a message has been placed by its key or by a selector
	batcher      batcher
	refusedBatch atomic.Int64         // the size of the smallest batch that a broker refused since the last sweep, or 0
	announced    atomic.Pointer[plan] // the plan whose brokers know where to push replies

	planning sync.Mutex
	current  atomic.Pointer[plan]
	askedAt  atomic.Time // when dropIfRetired last asked the NameServer
}

// topicTable holds the topics in use.
type topicTable struct {
	byName sync.Map // name → *topic

	mu      sync.Mutex
	sweeper *time.Timer // nil while the table is empty
	stopped bool
}

func (p *DefaultProducer) topic(name string) (*topic, error) {
	if t := p.topics.lookup(name); t != nil {
		return t, nil
	}
	wire := p.in.Namespace().Wrap(name)
	if err := protocol.CheckTopic(wire); err != nil {
		return nil, err
	}
	if protocol.RefusesSends(wire) {
		return nil, fmt.Errorf("only brokers write to %s", wire)
	}
	fresh := &topic{name: strings.Clone(name), wire: strings.Clone(wire), wireBytes: []byte(wire)}
	fresh.turn.Store(uint64(rand.Uint32())) // Short-lived producers must not all start on one queue.
	return p.topics.add(fresh), nil
}

func (table *topicTable) lookup(name string) *topic {
	value, _ := table.byName.Load(name)
	t, _ := value.(*topic)
	if t != nil && !t.used.Load() {
		t.used.Store(true)
	}
	return t
}

// add returns fresh, or the topic of that name that another sender added first.
func (table *topicTable) add(fresh *topic) *topic {
	table.mu.Lock()
	defer table.mu.Unlock()
	fresh.used.Store(true)
	t, _ := table.byName.LoadOrStore(fresh.name, fresh)
	if table.sweeper == nil && !table.stopped {
		table.sweeper = time.AfterFunc(sweepInterval, table.sweep)
	}
	return t.(*topic)
}

// sweep drops idle topics. The others try full-sized batches again, since maxMessageSize may have been raised.
func (table *topicTable) sweep() {
	table.mu.Lock()
	defer table.mu.Unlock()
	kept := false
	for name, value := range table.byName.Range {
		if t := value.(*topic); t.used.Swap(false) {
			t.refusedBatch.Store(0)
			kept = true
		} else {
			table.byName.Delete(name)
		}
	}
	if kept && !table.stopped {
		table.sweeper.Reset(sweepInterval)
	} else {
		table.sweeper = nil
	}
}

func (table *topicTable) stop() {
	table.mu.Lock()
	defer table.mu.Unlock()
	table.stopped = true
	if table.sweeper != nil {
		table.sweeper.Stop()
	}
}
