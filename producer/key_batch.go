package producer

import (
	"errors"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// sendWithQueued sends first, which holds its key, in one batch with the asynchronous sends that are next and fit in room.
// It returns what to pass on with the key.
func (p *DefaultProducer) sendWithQueued(first *outgoing, room int) (keyTurn, error) {
	for {
		start := time.Now()
		run, size := p.gather(first, min(room, int(first.topic.batchLimit.Load())))
		err := p.sendTogether(p.ctx, run)
		turn := keyTurn{carried: len(run) - 1}
		switch {
		case errors.Is(err, errBatchRefused):
			continue // The limit is lower now, so at worst first ends up going alone.
		case isStored(err):
			turn.room = p.roomAfter(size, time.Since(start))
			return turn, err
		case !errors.Is(err, rocketmq.ErrOutcomeUnknown): // Nothing is stored, so it is as if the others had stayed behind.
			turn.carried = 0
			for _, other := range run[1:] {
				other.receipt = receipt{}
			}
		}
		if first.Message.ShardingKey != "" {
			turn.failure = earlierFailed(first, err)
		}
		return turn, err
	}
}

// gather returns first and the queued sends that can share its request, with their size.
func (p *DefaultProducer) gather(first *outgoing, room int) (run []*outgoing, size int) {
	run, size = []*outgoing{first}, first.Size
	if !p.mayBatchUnasked(first) {
		return run, size
	}
	for _, next := range p.keys.nextAsync(first.topicKey(), room-size) {
		if !p.mayBatchUnasked(next) || !p.shareQueue(first, next) {
			break
		}
		run, size = append(run, next), size+next.Size
	}
	return run, size
}

// shareQueue reports whether two messages of one key go to the same queue. It asks the selector, if there is one.
func (p *DefaultProducer) shareQueue(a, b *outgoing) bool {
	if p.selector != nil {
		plan, err := p.plan(p.ctx, a.topic, time.Now().Add(p.timeout))
		if err != nil || p.place(a, plan) != nil || p.place(b, plan) != nil {
			return false // Each meets the error again when it is sent.
		}
	}
	return a.placement == b.placement && a.queue == b.queue
}

// roomAfter returns how large a key's next batch may be: what the last request's rate carries in a quarter of an
// attempt's time. On a slow link a full batch would time out, where its messages pass one by one.
func (p *DefaultProducer) roomAfter(size int, elapsed time.Duration) int {
	allowed := min(p.attemptTimeout, p.timeout/2) / 4
	return int(min(float64(size)*float64(allowed)/float64(max(elapsed, 1)), maxBatchSize))
}
