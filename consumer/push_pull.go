package consumer

import (
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/fetch"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/convert"
)

const (
	// pullHold is shorter than Java's 15 s because a parked pull hears of
	// neither a reset nor messages that its filter skips.
	pullHold     = 5 * time.Second
	maxPullBytes = 4 << 20
	// earlyReply is the least time between pulls that bring nothing, which a lagging replica answers at once.
	earlyReply = 200 * time.Millisecond
)

// pullState is what a session knows of its pulls. session.mu guards it.
type pullState struct {
	maxOffset   int64
	answeredAt  time.Time
	fromReplica bool
	overshot    bool // a reply has exceeded its limit in bytes, which Apache's brokers ignore
	meanSize    int  // of recent bodies; 0 until one is seen
	starved     bool
	trouble     trouble
}

// byteRoom is how many bytes the next pull may bring. Among many queues each has little of the buffer, so a pull takes
// most of that part, and a small one is put off while the workers have messages. A slow message holds its whole pull;
// what that leaves lets the queue go on meanwhile.
func (s *session) byteRoom() int {
	part := s.bufferBytes / int(max(s.count.Load(), 1))
	spare := part / 2 // Messages may turn out larger than the recent ones.
	if !s.pulls.overshot {
		spare = max(part/8, s.pulls.meanSize)
	}
	most := min(part-spare, maxPullBytes)
	room := min(part-s.window.Bytes(), most)
	if room < most/2 && s.window.Waiting() > 0 {
		return 0
	}
	return room
}

// pullSize is how many messages the limits leave room for, or 0 if it is too few to be worth a pull.
func (s *session) pullSize() int {
	held := s.window.Len()
	n := min(s.pullBatch, (s.bufferMessages+1)/2)
	if held+n > s.bufferMessages {
		return 0
	}
	n = int(min(int64(n), s.offsetSpan-(s.window.End()-s.window.Offset())))
	if s.pulls.meanSize == 0 {
		// Apache ignores a limit in bytes, and no broker knows a body's inflated size.
		n = min(n, 1)
	} else {
		n = min(n, s.byteRoom()/s.pulls.meanSize)
	}
	if held == 0 {
		return max(n, 1)
	}
	return max(n, 0)
}

// noteRoom wakes a starved pullLoop if it can go on.
func (s *session) noteRoom() {
	if s.pulls.starved && s.pullSize() > 0 {
		s.pulls.starved = false
		s.room.Raise()
	}
}

// awaitRoom fills in where and how much to pull. It returns false when the session has ended.
func (s *session) awaitRoom(req *fetch.Request) bool {
	for s.active.Err() == nil {
		s.mu.Lock()
		req.Offset, req.Max, req.MaxBytes = s.window.End(), s.pullSize(), max(s.byteRoom(), 1)
		s.pulls.starved = req.Max == 0
		s.mu.Unlock()
		if req.Max > 0 {
			return true
		}
		select {
		case <-s.room:
		case <-s.active.Done():
		}
	}
	return false
}

// puller is the state of pullLoop alone.
type puller struct {
	*session
	req    fetch.Request
	server string // that answered last
}

// pullLoop keeps the window full while the workers empty it.
func (s *session) pullLoop() {
	p := puller{session: s, req: fetch.Request{Queue: s.queue, Filter: s.sub.filter, SubVersion: s.sub.version, Hold: pullHold}}
	for backoff := firstBackoff; s.awaitRoom(&p.req); {
		err := p.pull()
		if err == nil {
			backoff = firstBackoff
			continue
		}
		if s.active.Err() != nil {
			return
		}
		p.failed(err)
		s.sub.pause(s.active, backoff)
		backoff = min(2*backoff, lastBackoff)
	}
}

func (p *puller) failed(err error) {
	state := stateOf(err)
	if bad := new(*convert.RecordError); errors.As(err, bad) {
		state = StateUndecodable
	}
	// Without a hold, the pull that finds the broker back says so at once.
	p.req.Hold, p.req.BrokerID = 0, 0
	if state == StateBrokerUnreachable {
		p.member.noteOutage()
	}
	p.mu.Lock()
	changed := p.pulls.trouble.set(state, err)
	p.mu.Unlock()
	if changed {
		p.emit(rocketmq.Event{Kind: EventPullFailed, Queue: p.queue, Offset: p.req.Offset, Err: err, Detail: "cannot read the queue; trying again"})
	}
}

func (p *puller) pull() error {
	began := time.Now()
	got, err := p.follow(p.active, p.sub, &p.trail, p.req)
	if err != nil {
		return err
	}
	if got.Status == fetch.Reset {
		p.moveTo(got.Next)
		p.reportMove(p.queue, p.req.Offset, got)
		return nil
	}
	if got.Status == fetch.PastEnd {
		p.goBack(got)
		return nil
	}
	for _, bad := range got.Undecodable {
		if err := p.setAside(bad); err != nil {
			// Take what lies before it, and come back to it.
			for len(got.Deliveries) > 0 && got.Deliveries[len(got.Deliveries)-1].Offset >= bad.Offset {
				got.Deliveries = got.Deliveries[:len(got.Deliveries)-1]
			}
			got.Next = bad.Offset
			p.accept(got, began)
			return err
		}
	}
	p.accept(got, began)
	p.answeredBy(got.Address)
	switch {
	case got.Status == fetch.Expired:
		p.expired.Add(got.Next - p.req.Offset)
		p.reportMove(p.queue, p.req.Offset, got)
	case got.Status == fetch.NoNew && time.Since(began) < earlyReply && (p.req.Hold > 0 || got.FromReplica):
		p.sub.pause(p.active, earlyReply)
	}
	p.req.Hold, p.req.BrokerID = pullHold, got.SuggestedID
	return nil
}

// goBack follows a queue that has lost its tail. What is buffered may exist nowhere else now, so it is handled first.
func (p *puller) goBack(got fetch.Result) {
	for p.active.Err() == nil && p.offset() < p.req.Offset {
		p.sub.pause(p.active, firstBackoff)
	}
	// Even if the queue is being given up: its next reader has no way to find out.
	if !p.hasTarget() {
		p.moveTo(got.Next)
		p.reportMove(p.queue, p.req.Offset, got)
	}
}

func (p *puller) accept(got fetch.Result, began time.Time) {
	n := len(got.Deliveries)
	if n > 0 {
		p.sub.stats.addPull(began, n)
	}
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.window.Len() == 0 {
		p.sample.movedAt = now
	}
	if bytes := p.window.Add(got.Deliveries, got.Next); n > 0 {
		p.pulls.meanSize = max(bytes/n, p.pulls.meanSize/2, 1)
		p.pulls.overshot = p.pulls.overshot || n > 1 && bytes > p.req.MaxBytes
	}
	p.pulls.maxOffset, p.pulls.answeredAt, p.pulls.fromReplica = got.Max, now, got.FromReplica
	p.offer(n)
}

// answeredBy ends an outage. A broker that restarted or took over lacks the
// queue's lock, and maybe its newest offset.
func (p *puller) answeredBy(addr string) {
	p.mu.Lock()
	was := p.pulls.trouble.state
	p.pulls.trouble = trouble{}
	p.mu.Unlock()
	same := p.server == "" || p.server == addr
	if p.server = addr; was == "" && same {
		return
	}
	p.recommit.Raise()
	if p.lock != nil {
		p.lock.renewNow.Raise()
	}
}

// setAside reports a record that cannot be decoded and has the broker keep its bytes in the dead-letter queue.
func (p *puller) setAside(bad *convert.RecordError) error {
	e := rocketmq.Event{Kind: EventUndecodable, Queue: p.queue, Offset: bad.Offset, Count: 1, Err: bad}
	if p.broadcast {
		e.Detail = "a record cannot be decoded and is skipped"
		p.emit(e)
		return nil
	}
	var err error
	if bad.Rest == nil && bad.CommitLogOffset <= 0 {
		err = errors.New("its place in the broker's log is unknown; reset the group's offset to pass it")
	} else {
		err = p.sendBack(p.active, standInFor(p.queue, bad), verdict{dead: true, cause: bad})
	}
	if err == nil {
		e.Detail = "a record cannot be decoded and went to the dead-letter queue"
		p.emit(e)
		return nil
	}
	p.mu.Lock()
	known := p.pulls.trouble.state == StateUndecodable
	p.mu.Unlock()
	if !known {
		e.Detail = "a record can be neither decoded nor dead-lettered; the queue waits at it"
		p.emit(e)
	}
	return fmt.Errorf("%w; it cannot be dead-lettered: %w", bad, err)
}
