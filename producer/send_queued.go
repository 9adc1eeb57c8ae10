package producer

import (
	"errors"
	"math"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// sendQueued makes one request of a turn's messages, or of the first few, and calls back those that it has settled.
func (p *DefaultProducer) sendQueued(turn sendTurn) {
	p.async.requests <- struct{}{}
	start, first := time.Now(), turn.messages[0]
	n, size := 1, first.Size
	for ; n < len(turn.messages) && p.shareQueue(first, turn.messages[n]); n++ {
		size += turn.messages[n].Size
	}
	err := p.sendTogether(p.ctx, turn.messages[:n])
	<-p.async.requests

	var outcome turnOutcome
	switch {
	case errors.Is(err, errBatchRefused): // The limit is lower now, so at worst the first ends up going alone.
		n, outcome.room = 0, turn.ahead+size
	case isStored(err):
		outcome.room = p.roomAfter(turn.ahead+size, time.Since(start))
	case turn.key.key != "":
		outcome.failed = true
		if !errors.Is(err, rocketmq.ErrOutcomeUnknown) { // Nothing is stored, so it is as if the others had stayed behind.
			n = 1
		}
	}
	outcome.unsent = turn.messages[n:]
	if stopped := p.queues.end(turn, outcome); len(stopped) > 0 {
		failure := earlierFailed(first, err)
		for _, s := range stopped {
			s.receipt, s.err = receipt{}, failure
			go p.callBack(s)
		}
	}
	for _, s := range turn.messages[:n] {
		go p.callBack(s)
	}
}

// shareQueue reports whether two queued messages go to the same queue. It asks the selector, if there is one.
func (p *DefaultProducer) shareQueue(a, b *outgoing) bool {
	if p.selector != nil {
		plan, err := p.plan(p.ctx, a.topic, time.Now().Add(p.timeout))
		if err != nil || p.place(a, plan) != nil || p.place(b, plan) != nil {
			return false // Each meets the error again when it is sent.
		}
	}
	return a.placement == b.placement && a.queue == b.queue
}

// roomAfter returns how many bytes a queue may have in flight: what the last request's rate carries in a quarter of an
// attempt's time. On a slow link full batches would time out, where their messages pass one by one.
func (p *DefaultProducer) roomAfter(size int, elapsed time.Duration) int {
	allowed := min(p.attemptTimeout, p.timeout/2) / 4
	return int(min(float64(size)*float64(allowed)/float64(max(elapsed, 1)), math.MaxInt32))
}
