package broker

import (
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/parking"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// pullService serves pulls, and holds those that find nothing until a message arrives.
type pullService struct {
	catalog *catalog
	role    *role
	store   *store.Store
	offsets *offsets.Table
	clients *clientRegistry
	filters *filterCache
	parked  *parkingLot
	readers *readers
	stats   *stats.Stats
	buffers sync.Pool // of *[]byte, which replies are read into
}

const (
	// maxHold bounds a long poll, whatever the client asks for.
	maxHold = 2 * time.Minute
	// skippedHold is how much longer a long poll is held once it has passed over messages that do not match. Its
	// consumer cannot commit past them, and so shows lag, until it is answered.
	skippedHold = time.Second
)

// pull is one pull, from its arrival to its answer. One goroutine at a time works on it.
type pull struct {
	*pullService
	to   listener.Responder
	key  offsets.Key
	read store.ReadRequest
	// asked is the offset in the request. read.Offset moves past messages that do not match.
	asked     int64
	holdUntil time.Time
	held      bool
}

func (ps *pullService) pull(s *session, req *listener.Request, h *protocol.PullRequest) error {
	p, err := ps.newPull(s, req, h)
	if err != nil {
		return err
	}
	commits := h.SysFlag&protocol.PullFlagCommit != 0
	if target, reset := p.takeReset(); reset {
		// A consumer that started from the new offset need not be interrupted.
		if h.Offset != target || (commits && h.CommitOffset != target) || (!commits && target != 0) {
			p.answer(protocol.PullOffsetMoved, "OFFSET_RESET", target, ps.store.Bounds(p.read.Queue))
			return nil
		}
	}
	if commits && ps.role.isLeader() {
		ps.offsets.Note(p.key, h.CommitOffset)
	}
	if p.hasMessages() {
		return ps.readers.admit(p.asRead(p.readMessages))
	}
	return nil
}

func (ps *pullService) newPull(s *session, req *listener.Request, h *protocol.PullRequest) (*pull, error) {
	cfg := ps.catalog.config()
	group, err := s.consumingGroup(h.Group) // first, as on Apache: a pull of no queue asks whether the group exists
	if err != nil {
		return nil, err
	}
	topic, err := ps.catalog.readableQueue(h.Topic, h.QueueID)
	if err != nil {
		return nil, err
	}
	f, err := ps.pullFilter(s.conn, h, req.Language)
	if err != nil {
		return nil, err
	}
	p := &pull{
		pullService: ps, to: req.Responder, asked: h.Offset,
		key: offsets.Key{Group: group.Name, Topic: topic.Name, Queue: h.QueueID},
		read: store.ReadRequest{
			Queue: store.QueueID{Topic: topic.Name, ID: h.QueueID}, Offset: h.Offset,
			// rocketmq-client-go's pull consumer asks for 0 by default, and Apache gives it 1.
			MaxMessages: min(max(int(h.MaxMessages), 1), cfg.MaxPullMessages), MaxBytes: cfg.MaxPullBytes,
			TagHashes: f.tagHashes, Match: f.match, MatchCost: f.cost,
		},
	}
	if holdsCopies(topic.Name) {
		p.read.Allow = ps.catalog.copyGuard(s.caller)
	}
	p.read = machine.OwnRetries(group.Name, p.read)
	if h.MaxBytes > 0 {
		p.read.MaxBytes = min(int(h.MaxBytes), cfg.MaxPullBytes)
	}
	if h.SysFlag&protocol.PullFlagHold != 0 {
		hold := time.Duration(min(max(h.HoldMillis, 0), maxHold.Milliseconds())) * time.Millisecond
		if !cfg.LongPolling {
			hold = min(hold, cfg.ShortPollingTime)
		}
		p.holdUntil = time.Now().Add(hold)
	}
	return p, nil
}

// pullFilter returns the request's own filter, or else its heartbeat's.
func (ps *pullService) pullFilter(conn *listener.Conn, h *protocol.PullRequest, language remoting.Language) (filter, error) {
	if h.SysFlag&protocol.PullFlagExpression != 0 {
		return ps.filters.lookup(h.ExpressionType, h.Expression)
	}
	known := ps.clients.Subscription(conn, h.Group, h.Topic)
	switch {
	case known != nil && known.ClassFilter:
		return filter{}, refuse(protocol.NotSupported, "class filters are not supported: use tags or SQL92")
	case known != nil && known.Version >= h.SubVersion:
		return ps.filters.lookup(known.ExpressionType, known.Expression)
	case language == remoting.LanguageJava && h.ExpressionType == protocol.ExpressionTag:
		// The pull has overtaken its heartbeat. Java checks tags itself, so it need not be made to wait.
		return filter{}, nil
	case known == nil:
		return filter{}, refuse(protocol.SubscriptionNotExist, "no heartbeat of the group %q has subscribed to %q", h.Group, h.Topic)
	}
	return filter{}, refuse(protocol.SubscriptionNotLatest, "the pull's subscription is newer than the last heartbeat's")
}

// takeReset leaves that to the master, which alone knows whether the consumer has heard already.
func (p *pull) takeReset() (target int64, reset bool) {
	if !p.role.isLeader() {
		return 0, false
	}
	return p.offsets.TakeReset(p.key)
}

// hasMessages reports whether there is something to read. If not, it has answered or parked the pull.
func (p *pull) hasMessages() bool {
	bounds, offset := p.store.Bounds(p.read.Queue), p.read.Offset
	switch {
	case offset < bounds.Min:
		p.answer(protocol.PullOffsetMoved, "OFFSET_TOO_SMALL", bounds.Min, bounds)
	case offset > bounds.Max && p.role.isLeader(): // A follower may be behind its consumer, who must not rewind.
		p.answer(protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY", bounds.Max, bounds)
	case offset < bounds.Max:
		return true
	case time.Now().Before(p.holdUntil):
		p.hold()
	case offset != p.asked:
		p.answer(protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE", offset, bounds)
	default:
		p.answer(protocol.PullNotFound, "OFFSET_OVERFLOW_ONE", offset, bounds)
	}
	return false
}

func (p *pull) hold() {
	key, queue, offset := p.key, p.read.Queue, p.read.Offset
	p.held = true
	limit := p.catalog.config().MaxParkedRequests
	ticket := p.parked.Park(p.to.Conn(), p.holdUntil, limit, p.resume, parking.Key{Topic: queue.Topic, Queue: queue.ID})
	// With a ticket, p may belong to another goroutine from here on.
	if ticket == nil {
		fail(p.to, refuse(protocol.SystemBusy, "the broker holds its limit of %d long polls: try again, or raise maxParkedRequests", limit))
	} else if p.hasNews(queue, offset) || p.role.isLeader() && p.offsets.IsReset(key) {
		p.parked.Resume(ticket)
	}
}

func (ps *pullService) hasNews(queue store.QueueID, offset int64) bool {
	end := ps.store.Bounds(queue).Max
	return end > offset || end < offset && ps.role.isLeader()
}

func (p *pull) resume() { p.readers.run(p.asRead(p.lookAgain)) }

// asRead wraps a task for the readers. It is skipped if the client has gone, so that the pull neither counts as
// delivered nor uses up a reset.
func (p *pull) asRead(task func()) queuedRead {
	return queuedRead{to: p.to, bulky: true, task: func() {
		if !syncx.IsClosed(p.to.Conn().Done()) {
			task()
		}
	}}
}

// lookAgain also notices what an administrator did while the pull waited.
func (p *pull) lookAgain() {
	if _, err := p.catalog.readableQueue(p.key.Topic, p.key.Queue); err != nil {
		fail(p.to, err)
	} else if target, reset := p.takeReset(); reset {
		p.answer(protocol.PullOffsetMoved, "OFFSET_RESET", target, p.store.Bounds(p.read.Queue))
	} else if p.hasMessages() {
		p.readMessages()
	}
}

// readMessages runs on a reader.
func (p *pull) readMessages() {
	buffer, reused := p.buffers.Get().(*[]byte)
	if !reused {
		buffer = new([]byte)
	}
	got, err := p.store.Read((*buffer)[:0], p.read)
	if got.Count > 0 {
		*buffer = got.Records
		p.stats.Delivered(p.key.Group, p.key.Topic, got.Count, len(got.Records))
		response := p.conclude(protocol.Success, "FOUND", got.Next, got.Bounds)
		response.Body = got.Records
		p.to.Lend(response, func() { p.recycle(buffer) })
		return
	}
	p.recycle(buffer)
	switch {
	case err != nil:
		fail(p.to, err)
	case p.read.Offset < got.Min || p.read.Offset >= got.Max:
		p.resume() // retention or a deletion came between
	case !p.held || got.Next < got.Max:
		p.answer(protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE", got.Next, got.Bounds)
	default:
		p.read.Offset = got.Next
		if soon := time.Now().Add(skippedHold); soon.Before(p.holdUntil) {
			p.holdUntil = soon
		}
		p.resume()
	}
}

// answer replies without messages.
func (p *pull) answer(code int32, status string, next int64, bounds store.Bounds) {
	p.stats.EmptyPulls.Add(1)
	p.to.Reply(p.conclude(code, status, next, bounds))
}

// conclude returns the response, with Apache's name for the outcome in the remark.
func (p *pull) conclude(code int32, status string, next int64, bounds store.Bounds) *remoting.Command {
	if code != protocol.PullOffsetMoved {
		p.offsets.NotePull(p.key, next)
	}
	response := protocol.NewResponse(code, &protocol.PullResponse{NextOffset: next, MinOffset: bounds.Min, MaxOffset: bounds.Max}, nil)
	response.Remark = status
	return response
}

func (ps *pullService) recycle(buffer *[]byte) {
	if cap(*buffer) <= maxPooledBatch {
		ps.buffers.Put(buffer)
	}
}
