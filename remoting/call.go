package remoting

import (
	"context"
	"fmt"
	"time"
)

// expiryResolution bounds how often the pending calls are scanned, and so how late a timeout can be.
const expiryResolution = 5 * time.Millisecond

// call is a request that awaits its response. Whoever removes it from Conn.pending completes it.
type call struct {
	deadline time.Time // zero for none
	batch    uint64    // the write batch that holds the request
	callback func(*Command, error)

	// Without a callback, the outcome goes to the waiting caller.
	response *Command // the caller's own, which is filled in
	err      error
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
		k.response, k.err = nil, nil
		c.idleCalls.Put(k)
	}()
	k.response, k.deadline = response, c.deadlineAfter(timeout)
	opaque, err := c.enqueue(ctx, request, 0, k)
	if err != nil {
		return err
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

// deadlineAfter reads only the monotonic clock, which costs half of time.Now.
func (c *Conn) deadlineAfter(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return c.opened.Add(time.Since(c.opened) + timeout)
}

func (c *Conn) take(opaque int32) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.pending[opaque]
	delete(c.pending, opaque)
	return k
}

// nextOpaque skips numbers still in use after the counter wraps. It needs c.mu.
func (c *Conn) nextOpaque() int32 {
	for {
		c.lastOpaque = (c.lastOpaque + 1) & (1<<31 - 1)
		if c.pending[c.lastOpaque] == nil {
			return c.lastOpaque
		}
	}
}

// expireBy makes the expiry timer fire no later than deadline. It needs c.mu.
func (c *Conn) expireBy(deadline time.Time) {
	if !deadline.IsZero() && (c.expiryAt.IsZero() || deadline.Before(c.expiryAt)) {
		c.expiryAt = deadline
		c.expiry.Reset(max(time.Until(deadline), expiryResolution))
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
	now := time.Now()
	c.expiryAt = time.Time{}
	for opaque, k := range c.pending {
		if k.deadline.IsZero() || k.deadline.After(now) {
			c.expireBy(k.deadline)
			continue
		}
		delete(c.pending, opaque)
		expired = append(expired, k)
	}
	return expired
}

// failPending completes every call of a connection that has failed.
func (c *Conn) failPending() {
	c.mu.Lock()
	pending, unwritten, err := c.pending, c.batch, c.err
	c.pending, c.out = nil, nil
	c.mu.Unlock()
	for _, k := range pending {
		if k.batch == unwritten {
			k.fail(notSent(err))
		} else {
			k.fail(err)
		}
	}
}
