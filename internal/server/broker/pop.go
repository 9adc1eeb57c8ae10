package broker

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/parking"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// popService serves pops, their acknowledgements and queue assignment. Package pop keeps the leases.
type popService struct {
	catalog    *catalog
	store      *store.Store
	registrar  *registrar.Registrar
	pops       *pop.Service
	clients    *clientRegistry
	filters    *filterCache
	parked     *parkingLot
	stats      *stats.Stats
	log        logrus.FieldLogger
	replicated bool
	waiters    popWaiters
}

// popGrace is how long after its end a poll still gets a look at the queues.
const popGrace = 500 * time.Millisecond

// popPoll is one pop, from its arrival to its answer. One goroutine at a time works on it.
type popPoll struct {
	*popService
	to      listener.Responder
	request pop.Request
	until   time.Time
}

func (ps *popService) pop(s *session, req *listener.Request) error {
	p := &popPoll{popService: ps, to: req.Responder}
	h := &p.request.PopRequest
	if err := protocol.DecodeHeader(&req.Command, h); err != nil {
		return invalid(err)
	}
	topic, err := ps.catalog.readableTopic(h.Topic)
	if err != nil {
		return err
	}
	group, err := s.consumingGroup(h.Group)
	if err != nil {
		return err
	}
	filter, err := ps.filters.lookup(h.ExpressionType, h.Expression)
	if err != nil {
		return err
	}
	h.Group, h.Topic, h.BrokerName = group.Name, topic.Name, ps.catalog.config().BrokerName
	// A parked pop must not keep its whole header alive through a part of it.
	h.ExpressionType, h.Expression, h.AttemptID = "", "", strings.Clone(h.AttemptID)
	h.QueueID = max(h.QueueID, protocol.AllQueues)
	p.request.Client = s.conn.RemoteAddr()
	p.request.Queues, p.request.MaxBytes = topic.ReadQueues, ps.catalog.config().MaxPullBytes
	p.request.TagHashes, p.request.Match, p.request.MatchCost = filter.tagHashes, filter.match, filter.cost
	p.request.AllowRetry = ps.catalog.copyGuard(s.caller)
	if holdsCopies(topic.Name) {
		p.request.Allow = p.request.AllowRetry
	}
	p.request.ByPriority = !h.Ordered && h.QueueID == protocol.AllQueues && popsByPriority(topic, group)

	now := time.Now()
	left := h.PollMillis
	if h.BornTime > 0 {
		left = min(left, maxHold.Milliseconds()) - max(now.UnixMilli()-h.BornTime, 0)
	}
	if h.BornTime > 0 && left < -popGrace.Milliseconds() {
		return refuse(protocol.PollingTimeout, "the pop ended %d ms before it arrived: correct the client's clock, or send bornTime=0", -left)
	}
	p.until = now.Add(time.Duration(min(max(left, 0), maxHold.Milliseconds())) * time.Millisecond)
	p.look()
	return nil
}

func popsByPriority(topic *protocol.TopicConfig, group *protocol.GroupConfig) bool {
	if topic.Attributes["message.type"] != "PRIORITY" {
		return false
	}
	percent, err := strconv.Atoi(group.Attributes["priority.factor"])
	return err != nil || rand.N(100) < percent
}

// congestedPause is how long a pop waits for its client to read earlier replies.
const congestedPause = 10 * time.Millisecond

// look pops, unless the client is behind with reading: its leases would then run out before it saw the messages.
func (p *popPoll) look() {
	if !p.to.Conn().Congested() {
		p.pops.Pop(&p.request, func(reply pop.Reply) { p.to.Guard(func() { p.handle(reply) }) })
	} else if p.parked.Park(p.to.Conn(), time.Now().Add(congestedPause), p.catalog.config().MaxParkedRequests, p.resume) == nil {
		p.refuseToWait()
	}
}

func (p *popPoll) resume() { p.to.Guard(p.lookAgain) }

// lookAgain also notices what an administrator did while the pop waited.
func (p *popPoll) lookAgain() {
	if syncx.IsClosed(p.to.Conn().Done()) {
		return
	}
	topic, err := p.catalog.readableTopic(p.request.Topic)
	if err != nil {
		fail(p.to, err)
		return
	}
	p.request.Queues = topic.ReadQueues
	if group := p.catalog.group(p.request.Group); group == nil || !group.ConsumeEnabled {
		p.answer(protocol.PollingTimeout, pop.Reply{}) // the next pop is told why
		return
	}
	p.look()
}

func (p *popPoll) handle(reply pop.Reply) {
	switch {
	case reply.Err != nil:
		fail(p.to, reply.Err)
	case reply.Count > 0:
		p.stats.Delivered(p.request.Group, p.request.Topic, reply.Count, len(reply.Records))
		p.answer(protocol.Success, reply)
	case reply.Again && time.Now().Before(p.until.Add(popGrace)):
		p.lookAgain()
	case time.Now().Before(p.until):
		p.wait()
	default:
		p.answer(protocol.PollingTimeout, reply)
	}
}

func (p *popPoll) answer(code int32, reply pop.Reply) {
	p.to.Reply(protocol.NewResponse(code, &reply.Header, reply.Records))
}

func (p *popPoll) wait() {
	cfg, request := p.catalog.config(), p.request
	key := offsets.Key{Group: request.Group, Topic: request.Topic, Queue: request.QueueID}
	if !p.waiters.enter(key, cfg.PopWaitersPerQueue) {
		p.refuseToWait()
		return
	}
	ticket := p.parked.Park(p.to.Conn(), p.until, cfg.MaxParkedRequests,
		func() {
			p.waiters.leave(key)
			p.resume()
		},
		parking.Key{Topic: key.Topic, Queue: key.Queue},
		parking.Key{Topic: protocol.PopRetryV1.Topic(key.Group, key.Topic)},
		parking.Key{Topic: protocol.PopRetryV2.Topic(key.Group, key.Topic)})
	if ticket == nil {
		p.waiters.leave(key)
		p.refuseToWait()
	} else if p.pops.Ready(&request) { // a copy, because p may now belong to another goroutine
		p.parked.Resume(ticket)
	}
}

func (p *popPoll) refuseToWait() {
	fail(p.to, refuse(protocol.PollingFull, "too many pops are waiting: try again, or raise popPollingSize or maxParkedRequests"))
}

// popWaiters counts the parked pops of each group and queue.
type popWaiters struct {
	mu     sync.Mutex
	counts map[offsets.Key]int
}

func (w *popWaiters) enter(key offsets.Key, limit int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts[key] >= limit {
		return false
	}
	if w.counts == nil {
		w.counts = make(map[offsets.Key]int)
	}
	w.counts[key]++
	return true
}

func (w *popWaiters) leave(key offsets.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts[key]--; w.counts[key] == 0 {
		delete(w.counts, key)
	}
}

// RetrySource implements pop.Broker.
func (ps *popService) RetrySource() protocol.PopSource {
	if ps.catalog.config().PopRetryTopicV2 {
		return protocol.PopRetryV2
	}
	return protocol.PopRetryV1
}

// EnsureTopic implements pop.Broker. Pop retry topics are exempt from the rules for names.
func (ps *popService) EnsureTopic(ctx context.Context, name string) error {
	if ps.catalog.topic(name) != nil {
		return nil
	}
	if err := ps.catalog.checkRoomForTopic(0); err != nil {
		return err
	}
	if _, err := ps.store.Commit(ctx, store.Entry{Changes: []store.Change{metadata.CreateTopic(newTopic(name, 1, readWrite))}}); err != nil {
		return err
	}
	ps.registrar.Announce(func() {}, name)
	return nil
}

// Unblocked implements pop.Broker.
func (ps *popService) Unblocked(queue store.QueueID) { ps.parked.Wake(queue.Topic, queue.ID) }
