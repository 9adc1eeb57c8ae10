package cursor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

const (
	maxPullBytes = 4 << 20
	// lagRefresh is how often a queue that has no room for a pull asks where its end is.
	lagRefresh = 5 * time.Second
	// broadcastChecks is after how many rebalance intervals a member asks again whether it may broadcast.
	broadcastChecks = 10
)

var errUndecodable = errors.New("it cannot be dead-lettered")

// pullState is what a queue knows of its pulls.
type pullState struct {
	maxOffset   int64
	expired     int64
	answeredAt  time.Time
	server      string
	fromReplica bool
	overshot    bool // a reply has exceeded its limit in bytes, which Apache's brokers ignore
	meanSize    int  // of recent bodies; 0 until one is seen
	starved     bool
	repay       func() // nil unless the queue has borrowed room
	refused     int    // the size of a reply that was dropped for lack of room
}

// byteRoom is how many bytes the next pull may bring. With many queues each has only a small part of the buffer,
// so one pull takes most of that. The rest lets the queue go on while one slow message keeps its whole pull in memory.
func (q *Queue) byteRoom() int {
	part := q.share()
	spare := max(part/8, q.pulls.meanSize)
	if q.pulls.overshot {
		spare = part / 2
	}
	most := min(part-spare, maxPullBytes)
	room := min(part-q.window.bytes, most)
	if room < most/2 && q.window.unfinished*q.pulls.meanSize > room {
		return 0 // A small pull can wait while more than that is still to be handled.
	}
	return room
}

// pullSize is how many messages the limits leave room for, or 0 if it is too few to be worth a pull.
func (q *Queue) pullSize() int {
	limits, w := &q.set.config, q.window
	n := min(limits.PullBatch, (limits.BufferMessages+1)/2)
	if w.unfinished+n > limits.BufferMessages {
		return 0
	}
	n = int(min(int64(n), limits.OffsetSpan-(w.end-w.offset())))
	if q.pulls.meanSize == 0 {
		n = min(n, 1) // No broker knows a body's inflated size.
	} else {
		n = min(n, q.byteRoom()/q.pulls.meanSize)
	}
	if w.unfinished == 0 {
		return max(n, 1)
	}
	return max(n, 0)
}

// noteFinished wakes a starved pull loop if it can go on. It needs the lock.
func (q *Queue) noteFinished() {
	q.endSpareLoan()
	if q.progress.finished = true; q.pulls.starved && q.pullSize() > 0 {
		q.pulls.starved = false
		q.room.Raise()
	}
}

// awaitRoom returns where and how much to pull, or false when the session has ended.
func (q *Queue) awaitRoom(session context.Context) (transport.PullRange, bool) {
	for session.Err() == nil {
		q.mu.Lock()
		wanted := transport.PullRange{Offset: q.window.end, Max: q.pullSize(), MaxBytes: max(q.byteRoom(), 1)}
		q.pulls.starved = wanted.Max == 0
		q.mu.Unlock()
		if wanted.Max > 0 {
			return wanted, q.awaitLoan(session) == nil
		}
		select {
		case <-q.room:
		case <-session.Done():
		case <-time.After(lagRefresh):
			if end, err := q.follower.End(session); err == nil {
				q.mu.Lock()
				q.pulls.maxOffset = end
				q.mu.Unlock()
			}
		}
	}
	return transport.PullRange{}, false
}

// pullLoop keeps the window full while the sink empties it. sought says that the application chose the session's offset.
func (q *Queue) pullLoop(session context.Context, sought bool) {
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.endLoan()
	}()
	var backoff retry.Backoff
	for wanted, ok := q.awaitRoom(session); ok; wanted, ok = q.awaitRoom(session) {
		began := time.Now()
		got, err := q.follower.Next(session, wanted)
		if err == nil {
			if sought && got.Status == transport.PastEnd {
				got.Next = got.Max // The application asked for too much; nothing was lost.
			}
			sought, err = false, q.take(session, wanted, got, began)
		}
		q.mu.Lock()
		q.endSpareLoan()
		q.mu.Unlock()
		switch {
		case session.Err() != nil:
		case err != nil:
			q.setFailure(err)
			q.Sub.Pause(session, backoff.Next())
		default:
			backoff = retry.Backoff{}
			q.answeredBy(session, got.Server)
			if early := retry.Pause - time.Since(began); got.Status == transport.NoNew && early > 0 {
				q.Sub.Pause(session, early) // A replica that is behind answers at once.
			}
		}
	}
}

func (q *Queue) take(session context.Context, wanted transport.PullRange, got transport.Pulled, began time.Time) (err error) {
	switch got.Status {
	case transport.Reset:
		q.move(got.Next, status.MovedByReset)
		return nil
	case transport.PastEnd:
		q.goBack(session, wanted.Offset, got.Next)
		return nil
	case transport.Expired:
		defer q.member.Events.Expired(q.Name, wanted.Offset, got.Next)
	}
	if !q.hasRoomFor(got) {
		return nil // It is asked for again when there is room.
	}
	for _, bad := range got.Undecodable {
		if err = q.setAside(session, bad); err != nil {
			// Take what lies before it, and come back to it.
			got.Deliveries = slices.DeleteFunc(got.Deliveries, func(d rocketmq.Delivery) bool { return d.Offset >= bad.Offset })
			got.Next = bad.Offset
			break
		}
	}
	if batch := q.accept(session, wanted, got); batch != nil {
		q.Sub.Meters.AddPull(began, batch.Len())
		q.sink.Add(batch)
	}
	return err
}

func (q *Queue) accept(session context.Context, wanted transport.PullRange, got transport.Pulled) *Batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if session.Err() != nil {
		return nil
	}
	p := &q.pulls
	p.maxOffset, p.answeredAt, p.fromReplica = got.Max, time.Now(), got.FromReplica
	if got.Status == transport.Expired {
		p.expired += got.Next - wanted.Offset
	}
	if q.window.unfinished == 0 {
		q.progress.movedAt = p.answeredAt
	}
	batch := q.window.add(q, got.Deliveries, got.Next)
	q.commitSoon()
	if batch != nil {
		p.meanSize = max(batch.bytes/batch.Len(), p.meanSize/2, 1)
		p.overshot = p.overshot || batch.Len() > 1 && batch.bytes > wanted.MaxBytes
	}
	return batch
}

// goBack follows a queue that has lost its tail. What is buffered may exist nowhere else now, so it is handled first.
func (q *Queue) goBack(session context.Context, from, offset int64) {
	q.mu.Lock()
	for q.window.unfinished > 0 && session.Err() == nil {
		q.mu.Unlock()
		q.Sub.Pause(session, retry.FirstPause)
		q.mu.Lock()
	}
	if q.jump != nil {
		q.mu.Unlock()
		return
	}
	// This holds even if the queue is being given up, since its next reader cannot find out.
	offset = min(offset, q.window.oldestBuffered())
	j := &jump{store: status.NoOffset}
	if offset < q.commits.stored.Load() {
		j.store = offset
	}
	q.restart(offset, j)
	q.mu.Unlock()
	q.member.Events.Moved(q.Name, from, offset, status.MovedPastEnd)
}

// answeredBy ends an outage. A broker that restarted or took over lacks the queue's lock, and maybe its newest offset.
func (q *Queue) answeredBy(session context.Context, server string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if session.Err() != nil {
		return
	}
	recovered := q.condition.Set(status.Running, nil) || q.pulls.server != "" && q.pulls.server != server
	q.pulls.server = server
	if recovered {
		q.doubtCommit()
		if q.lock != nil {
			q.lock.renewNow.Raise()
		}
	}
}

// setAside reports a record that cannot be decoded. A member that shares the queue first has the broker keep it as a dead letter.
func (q *Queue) setAside(ctx context.Context, bad transport.BadRecord) error {
	if !q.member.SharesQueues() {
		q.member.Events.Undecodable(q.Name, bad.Offset, bad.Err, "is skipped")
		return nil
	}
	err := errors.New("its place in the broker's log is unknown; reset the group's offset to pass it")
	if bad.StandIn != nil {
		err = q.member.Redeliver(ctx, bad.StandIn, retry.Verdict{Action: retry.DeadLetter, Cause: bad.Err})
	}
	if err == nil {
		q.member.Events.Undecodable(q.Name, bad.Offset, bad.Err, "went to the dead-letter queue")
		return nil
	}
	err = fmt.Errorf("%w; %w: %w", bad.Err, errUndecodable, err)
	if q.setFailure(err) {
		q.member.Events.Undecodable(q.Name, bad.Offset, bad.Err, "cannot be dead-lettered; the queue waits at it")
	}
	return err
}
