package consumer

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
)

// middlewarePatience is how long a batch waits for one message's middleware, which may be waiting for that very batch.
const middlewarePatience = 250 * time.Millisecond

var (
	errEarlierFailed = &retry.Verdict{Action: retry.Wait, Delay: retry.DefaultDelay, Cause: errors.New("an earlier message of its batch failed")}
	errNoOutcome     = errors.New("consumer: a handler or its middleware ended without a result")
)

// wrappedBatch is one call of a batch handler that has middleware. Each message goes through the middleware on a
// goroutine of its own, one after another, and stops at its innermost end. Those that get there make up the batch.
type wrappedBatch struct {
	handler BatchHandler
	batch   []*rocketmq.Delivery
	scopes  []orderScope // of each message; nil without an order
	steps   chan step
	over    chan struct{}

	// Only the worker uses these.
	errs     []error
	states   []passageState
	moving   int
	arrived  []step
	held     []bool             // for an earlier failure, whatever their middleware makes of that
	failedAt map[orderScope]int // the index of each scope's first failure
	outage   error              // the verdict of middleware that cannot work just now
}

type passageState int

const (
	stopped passageState = iota // not begun, or at the innermost end
	moving
	returned
)

// passage is in the context of one message's middleware.
type passage struct {
	call  *wrappedBatch
	index int
}

type passageKey struct{}

type stepKind int

const (
	arrives stepKind = iota
	waits            // for another call of the handler
	returns
)

// step is what a message's goroutine tells the worker.
type step struct {
	kind     stepKind
	index    int
	delivery *rocketmq.Delivery // as the middleware passed it on
	outcome  chan error         // for one that arrives
	err      error              // of one that returns
}

// orderScope names messages that must not overtake each other.
type orderScope struct {
	queue rocketmq.Queue
	key   string
}

func (c *core) wrapBatch(handler BatchHandler) (BatchHandler, error) {
	chain, err := c.settings.wrap(func(ctx context.Context, d *rocketmq.Delivery) error {
		p, found := ctx.Value(passageKey{}).(passage)
		if !found { // The middleware made a context of its own.
			return outcomeAt(handler(ctx, []*rocketmq.Delivery{d}), 0)
		}
		outcome := make(chan error, 1)
		p.tell(step{kind: arrives, delivery: d, outcome: outcome})
		select {
		case err := <-outcome:
			return err
		case <-p.call.over:
			return errNoOutcome
		}
	})
	return func(ctx context.Context, batch []*rocketmq.Delivery) error {
		call := &wrappedBatch{
			handler: handler, batch: batch, scopes: c.scopesOf(batch), steps: make(chan step), over: make(chan struct{}),
			errs: make([]error, len(batch)), states: make([]passageState, len(batch)), held: make([]bool, len(batch)), failedAt: map[orderScope]int{},
		}
		defer close(call.over)
		return call.run(ctx, chain)
	}, err
}

func outcomeAt(result error, i int) error {
	if each := outcomesIn(result); each != nil {
		return each.At(i)
	}
	return result
}

func (p passage) tell(s step) {
	s.index = p.index
	select {
	case p.call.steps <- s:
	case <-p.call.over:
	}
}

// awaitsAnotherCall spares a batch the wait for middleware that cannot go on before the handler has run.
func awaitsAnotherCall(ctx context.Context) {
	if p, found := ctx.Value(passageKey{}).(passage); found {
		p.tell(step{kind: waits})
	}
}

func (p passage) run(ctx context.Context, chain Handler) {
	err := errNoOutcome
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: value, Stack: string(debug.Stack())}
		}
		p.tell(step{kind: returns, err: err})
	}()
	err = chain(context.WithValue(ctx, passageKey{}, p), p.call.batch[p.index])
}

func (c *wrappedBatch) run(ctx context.Context, chain Handler) error {
	for i := range c.batch {
		switch {
		case c.outage != nil:
			c.errs[i] = c.outage
		case c.followsFailure(i):
			c.errs[i] = errEarlierFailed
		default:
			c.setState(i, moving)
			go passage{c, i}.run(ctx, chain)
			c.awaitMiddleware(ctx)
		}
	}
	for len(c.arrived) > 0 { // Middleware may pass a message on again.
		c.callHandler(ctx)
		c.awaitMiddleware(ctx)
	}
	return &BatchError{Errors: c.errs}
}

// awaitMiddleware returns when each message that has begun has arrived or returned.
func (c *wrappedBatch) awaitMiddleware(ctx context.Context) {
	for c.moving > 0 {
		s := step{kind: waits}
		select {
		case s = <-c.steps:
		case <-time.After(middlewarePatience):
		}
		switch s.kind {
		case arrives:
			c.arrived = append(c.arrived, s)
			c.setState(s.index, stopped)
		case returns:
			if c.held[s.index] {
				s.err = errEarlierFailed
			}
			c.errs[s.index] = s.err
			c.setState(s.index, returned)
			if v := (*retry.Verdict)(nil); errors.As(s.err, &v) && v.Action == retry.Wait && v != errEarlierFailed {
				c.outage = v
			}
			c.noteOutcome(s.index, s.err)
		case waits:
			c.callHandler(ctx)
		}
	}
}

func (c *wrappedBatch) setState(i int, state passageState) {
	if c.states[i] == moving {
		c.moving--
	}
	if c.states[i] != returned {
		c.states[i] = state
	}
	if c.states[i] == moving {
		c.moving++
	}
}

// callHandler gives the handler what has arrived. No middleware hears of a success that overtook a failure.
func (c *wrappedBatch) callHandler(ctx context.Context) {
	slices.SortStableFunc(c.arrived, func(a, b step) int { return a.index - b.index })
	var batch []*rocketmq.Delivery
	var members []step
	for _, s := range c.arrived {
		if c.setState(s.index, moving); c.followsFailure(s.index) {
			c.held[s.index] = true
			s.outcome <- errEarlierFailed
		} else {
			batch, members = append(batch, s.delivery), append(members, s)
		}
	}
	if c.arrived = nil; len(batch) == 0 {
		return
	}
	result := c.handler(ctx, batch)
	own, deadLetters := outcomesIn(result) != nil && c.scopes != nil, map[orderScope]bool{}
	for i, s := range members {
		err := outcomeAt(result, i)
		switch {
		case !own:
		case c.followsFailure(s.index), err != nil && !retry.IsDeadLetter(err) && deadLetters[c.scopes[s.index]]:
			c.held[s.index], err = true, errEarlierFailed
		case err != nil:
			deadLetters[c.scopes[s.index]] = true // Any other failure holds its followers anyway.
		}
		c.noteOutcome(s.index, err)
		s.outcome <- err
	}
}

// noteOutcome keeps the first failure of each scope. A dead letter holds nothing up.
func (c *wrappedBatch) noteOutcome(i int, err error) {
	if err != nil && c.scopes != nil && !c.followsFailure(i) && !retry.IsDeadLetter(err) {
		c.failedAt[c.scopes[i]] = i
	}
}

func (c *wrappedBatch) followsFailure(i int) bool {
	if c.scopes == nil {
		return false
	}
	first, failed := c.failedAt[c.scopes[i]]
	return failed && first < i
}

func (c *core) scopesOf(batch []*rocketmq.Delivery) (scopes []orderScope) {
	for i := 0; c.settings.ordered() && i < len(batch); i++ {
		scopes = append(scopes, orderScope{batch[i].Queue, c.orderKey(batch[i])})
	}
	return scopes
}
