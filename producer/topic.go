package producer

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// sweepInterval is how often idle topics are dropped. A topic goes when a whole interval has passed without a use.
const sweepInterval = 10 * time.Minute

// topic is what a producer keeps about a topic while it sends to it.
// A send may outlive its topic's place in the producer, so nothing here may be needed for the order of a key.
type topic struct {
	name   string
	sender transport.TopicSender
	used   atomic.Bool // since the last sweep

	turn         atomic.Uint64 // of the round robin
	fallbackTurn atomic.Uint64 // of the round robin that leaves out failed brokers
	keyed        atomic.Bool   // a message has been placed by its key or by a selector
	batcher      batcher
	// batchLimit is the largest size for a batch. Brokers do not tell producers their maxMessageSize,
	// so after a refusal it is half of the batch that was refused.
	batchLimit atomic.Int64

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
		fresh.batchLimit.Store(p.largestBatch())
		value, _ = p.topics.LoadOrStore(fresh.name, fresh)
		p.sweeping.Do(func() { go p.sweepTopics() })
	}
	t := value.(*topic)
	if !t.used.Load() {
		t.used.Store(true)
	}
	return t, nil
}

func (p *DefaultProducer) largestBatch() int64 { return int64(min(p.maxBodySize, maxBatchSize)) }

// sweepTopics drops idle topics until the producer is closed. The others try full-sized batches again,
// since maxMessageSize may have been raised.
func (p *DefaultProducer) sweepTopics() {
	for syncx.Sleep(p.ctx, sweepInterval) == nil {
		p.penalties.Clear() // Otherwise those of former masters would stay for ever.
		for name, value := range p.topics.Range {
			if t := value.(*topic); t.used.Swap(false) {
				t.batchLimit.Store(p.largestBatch())
			} else {
				p.topics.Delete(name)
			}
		}
	}
}
