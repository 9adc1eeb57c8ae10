package pop

import (
	"iter"
	"math/rand/v2"
	"net/netip"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Request is a pop's header with what the broker knows of its topic and group. BrokerName must be the broker's own.
type Request struct {
	protocol.PopRequest
	// Client is the address of the connection that asks.
	Client netip.AddrPort
	// Queues is the number of readable queues.
	Queues int32
	// ByPriority reads from the highest queue down, and retries last.
	ByPriority bool
	// MaxBytes bounds the reply, except for its first message.
	MaxBytes int
	// TagHashes, Match and MatchCost are the filter, as in store.ReadRequest.
	TagHashes []int32
	Match     func(record []byte) bool
	MatchCost func(record []byte) int
	// Allow is that of store.ReadRequest for the topic, and AllowRetry for its retry topics.
	Allow, AllowRetry func(record []byte) error
}

// Reply is the outcome of one look at the queues.
type Reply struct {
	Header  protocol.PopResponse
	Records []byte
	Count   int
	// Again means that nothing was found, but that another look may find something without waiting.
	Again bool
	Err   error
}

func (r *Request) check() error {
	switch {
	case r.MaxMessages < 1 || r.MaxMessages > protocol.MaxPopMessages:
		return machine.Refuse(protocol.InvalidParameter, "maxMsgNums is %d: want 1 to %d", r.MaxMessages, protocol.MaxPopMessages)
	case r.QueueID >= r.Queues:
		return machine.Refuse(protocol.InvalidParameter, "queueId is %d, but topic %s has %d readable queues", r.QueueID, r.Topic, r.Queues)
	case len(r.AttemptID) > MaxAttemptIDLength:
		return machine.Refuse(protocol.InvalidParameter, "attemptId has %d bytes; the limit is %d", len(r.AttemptID), MaxAttemptIDLength)
	}
	return checkInvisibleTime(r.InvisibleMillis)
}

func checkInvisibleTime(millis int64) error {
	if limit := MaxInvisibleTime.Milliseconds(); millis < 0 || millis > limit {
		return machine.Refuse(protocol.InvalidParameter, "invisibleTime is %d: want 0 to %d milliseconds", millis, limit)
	}
	return nil
}

func (r *Request) reviveQueue() int32 {
	if r.Ordered {
		return protocol.OrderedReviveQueue
	}
	return 0
}

// source is a queue that a pop reads.
type source struct {
	key  offsets.Key
	kind protocol.PopSource
}

func queueID(key offsets.Key) store.QueueID { return store.QueueID{Topic: key.Topic, ID: key.Queue} }

// sources yields the queues in the order to read them. It varies, so that no backlog starves another queue.
func (r *Request) sources() iter.Seq[source] {
	retries := func(yield func(source) bool) bool {
		for _, kind := range [...]protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
			if !r.Ordered && !yield(source{offsets.Key{Group: r.Group, Topic: kind.Topic(r.Group, r.Topic)}, kind}) {
				return false
			}
		}
		return true
	}
	return func(yield func(source) bool) {
		retriesFirst := !r.ByPriority && rand.N(5) == 0
		if retriesFirst && !retries(yield) {
			return
		}
		count, first, step := r.Queues, rand.N(max(r.Queues, 1)), int32(1)
		if r.QueueID >= 0 {
			count, first = 1, r.QueueID
		} else if r.ByPriority {
			first, step = r.Queues-1, -1
		}
		for i := range count {
			if !yield(source{key: offsets.Key{Group: r.Group, Topic: r.Topic, Queue: (first + i*step) % max(r.Queues, 1)}}) {
				return
			}
		}
		if !retriesFirst {
			retries(yield)
		}
	}
}

// Ready reports whether a pop has anything to read. It touches only memory.
func (s *Service) Ready(request *Request) bool {
	now := s.env.Now()
	for src := range request.sources() {
		offset, _ := s.offsets.Get(src.key)
		if offset == s.env.Store.Bounds(queueID(src.key)).Max {
			continue
		}
		if room, _ := s.room(src.key, request, now); room > 0 {
			return true
		}
	}
	return false
}

// room returns how many more messages a queue may lend, and whether it is at its limit rather than blocked.
func (s *Service) room(key offsets.Key, request *Request, now int64) (room int, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch q := s.queues[key]; {
	case request.Ordered && q.blocks(request.AttemptID, now) && !s.mayReplaceBatch(q, request):
		return 0, false
	case q == nil || request.Ordered:
		return MaxLeasesPerQueue, false
	default:
		return max(MaxLeasesPerQueue-len(q.leases), 0), len(q.leases) >= MaxLeasesPerQueue
	}
}

// mayReplaceBatch spares the holder of an ordered queue the wait for its own lease after a reset. A pop that
// can pass over messages must wait, since it might end that lease and take no other.
func (s *Service) mayReplaceBatch(q *queue, request *Request) bool {
	takesAll := len(request.TagHashes) == 0 && request.Match == nil && !protocol.IsRetryTopic(q.key.Topic)
	return takesAll && q.holder == request.Client && s.isReset(q.key)
}

func (s *Service) isReset(key offsets.Key) bool {
	at, _ := s.offsets.Position(key)
	return at.Reset != 0
}
