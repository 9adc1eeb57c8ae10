package producer

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// sweepInterval is how often a topic is looked at. It is dropped when a whole interval has passed without a use.
const sweepInterval = 10 * time.Minute

// topic is what a producer keeps about a topic while it sends to it.
// A send may outlive its topic's place in the producer, so nothing here may be needed for the order of a key.
type topic struct {
	name    string
	sender  transport.TopicSender
	used    atomic.Bool // since the last sweep
	sweeper atomic.Pointer[time.Timer]

	turn         atomic.Uint64 // of the round robin
	fallbackTurn atomic.Uint64 // of the round robin that leaves out failed brokers
	keyed        atomic.Bool   // a message has been placed by its key or by a selector
	batcher      batcher
	refusedBatch atomic.Int64 // the size of the smallest batch that a broker refused since the last sweep, or 0

	planning sync.Mutex
	current  atomic.Pointer[plan]
	askedAt  atomic.Time // when dropIfRetired last asked
}

func (p *DefaultProducer) topic(name string) (*topic, error) {
	value, known := p.topics.Load(name)
	if !known {
		sender, err := p.sender.Topic(name)
		if err != nil {
			return nil, err
		}
		fresh := &topic{name: strings.Clone(name), sender: sender}
		fresh.turn.Store(uint64(rand.Uint32())) // Short-lived producers must not all start on one queue.
		if value, known = p.topics.LoadOrStore(fresh.name, fresh); !known {
			p.sweepLater(fresh)
		}
	}
	t := value.(*topic)
	if !t.used.Load() {
		t.used.Store(true)
	}
	return t, nil
}

// sweepLater drops the topic if it is idle by then. Otherwise it tries full-sized batches again, since maxMessageSize may have been raised.
func (p *DefaultProducer) sweepLater(t *topic) {
	t.sweeper.Store(time.AfterFunc(sweepInterval, func() {
		if !t.used.Swap(false) {
			p.topics.Delete(t.name)
			return
		}
		t.refusedBatch.Store(0)
		p.sweepLater(t)
	}))
}

// stopSweeps lets a closed producer be collected at once. A timer that it misses ends with its idle topic.
func (p *DefaultProducer) stopSweeps() {
	for _, t := range p.topics.Range {
		if sweeper := t.(*topic).sweeper.Load(); sweeper != nil {
			sweeper.Stop()
		}
	}
}
