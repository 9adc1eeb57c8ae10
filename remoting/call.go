package remoting

import (
	"context"
	"fmt"
	"math"
	"time"
)

// expiryResolution bounds how often the pending calls are scanned, and so how late a timeout can be.
const expiryResolution = 5 * time.Millisecond

// instant is a time since the connection opened, which is cheaper to read and compare than a time.Time.
type instant time.Duration

const never instant = math.MaxInt64

func (c *Conn) now() instant { return instant(time.Since(c.opened)) }

func (c *Conn) until(deadline instant) time.Duration { return time.Duration(deadline - c.now()) }

// call is a request that awaits its response. Whoever removes it from Conn.pending completes it.
type call struct {
	opaque   int32
	deadline instant
	end      int64 // of the request, in the bytes that the connection has accepted
	callback func(*Command, error)

	// Without a callback, the outcome goes to the waiting caller.
	response *Command // the caller's own, which is filled in
	err      error
	readsOwn bool // the caller has borrowed the socket: see readTurn
	done     chan struct{}
}

// complete takes over the contents of response, and leaves memory in it that the next can reuse.
func (k *call) complete(response *Command) {
	if k.callback != nil {
		k.callback(moved(response), nil)
		return
	}
	*k.response, *response = *response, Command{Fields: k.response.Fields}
	k.done <- struct{}{}
}

func (k *call) fail(err error) {
	if k.callback != nil {
		k.callback(nil, err)
		return
	}
	k.err = err
	k.done <- struct{}{}
}

// moved returns a new command with the contents of cmd, which it empties.
func moved(cmd *Command) *Command {
	owner := *cmd
	*cmd = Command{}
	return &owner
}

// Call sends a request and waits for the response, whatever its code. It gives up when ctx ends or, if timeout is
// positive, with ErrTimeout after that long; the timeout is much cheaper than a context deadline.
func (c *Conn) Call(ctx context.Context, request *Command, timeout time.Duration) (*Command, error) {
	response := new(Command)
	if err := c.CallInto(ctx, request, response, timeout); err != nil {
		return nil, err
	}
	return response, nil
}

// CallInto is Call for a caller that reuses one response, which spares the allocations. The memory of its former
// Fields passes to the connection. After an error it is unchanged.
func (c *Conn) CallInto(ctx context.Context, request, response *Command, timeout time.Duration) error {
	k, recycled := c.idleCalls.Get().(*call)
	if !recycled {
		k = &call{done: make(chan struct{}, 1)}
	}
	defer func() {
		k.response, k.err, k.readsOwn = nil, nil, false
		c.idleCalls.Put(k)
	}()
	k.response, k.deadline = response, c.deadlineAfter(timeout)
	opaque, err := c.enqueue(ctx, request, 0, k)
	if err != nil {
		return err
	}
	if k.readsOwn {
		c.readOwn(opaque)
	}
	if ended := ctx.Done(); ended != nil {
		select {
		case <-k.done:
			return k.err
		case <-ended:
			if c.take(opaque) != nil {
				return fmt.Errorf("wait for %s: %w", c.addr, ctx.Err())
			}
		}
	}
	<-k.done
	return k.err
}

// Go is Call with a callback. ctx bounds only the wait for room in the write queue. If Go returns nil, done runs
// exactly once, on a goroutine of the connection, so it must not block.
func (c *Conn) Go(ctx context.Context, request *Command, timeout time.Duration, done func(*Command, error)) error {
	_, err := c.enqueue(ctx, request, 0, &call{deadline: c.deadlineAfter(timeout), callback: done})
	return err
}

// Oneway queues a request that gets no response. A nil error does not mean that it was written: see Flush.
func (c *Conn) Oneway(ctx context.Context, request *Command) error {
	_, err := c.enqueue(ctx, request, FlagOneway, nil)
	return err
}

func (c *Conn) deadlineAfter(timeout time.Duration) instant {
	if timeout <= 0 {
		return never
	}
	now := c.now()
	return now + min(instant(timeout), never-now)
}

func (c *Conn) take(opaque int32) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending.take(opaque)
}

// expireBy makes the expiry timer fire no later than deadline. It needs c.mu.
func (c *Conn) expireBy(deadline instant) {
	if deadline < c.expiryAt {
		c.expiryAt = deadline
		c.expiry.Reset(max(c.until(deadline), expiryResolution))
	}
}

func (c *Conn) expiryLoop() {
	defer c.expiry.Stop()
	timedOut := fmt.Errorf("wait for %s: %w", c.addr, ErrTimeout)
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-c.expiry.C:
			for _, k := range c.takeExpired() {
				k.fail(timedOut)
			}
		}
	}
}

func (c *Conn) takeExpired() (expired []*call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	c.expiryAt = never
	for k := range c.pending.all {
		if k.deadline > now {
			c.expireBy(k.deadline)
		} else {
			expired = append(expired, c.pending.take(k.opaque))
		}
	}
	return expired
}

// failPending completes every call of a connection that has failed.
func (c *Conn) failPending() {
	c.mu.Lock()
	pending, taken, err := c.pending, c.taken, c.err
	c.pending, c.out = pendingCalls{}, nil
	c.mu.Unlock()
	for k := range pending.all {
		// A request of which only a part left still counts as not sent, because no peer acts on it.
		if k.end > taken {
			k.fail(notSent(err))
		} else {
			k.fail(err)
		}
	}
}
