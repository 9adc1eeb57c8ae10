package listener

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// ErrCongested refuses a request to a client that is behind with reading.
var ErrCongested = errors.New("the client is not reading")

// Notify sends the client a oneway request. It never blocks, and the caller may reuse the request.
func (c *Conn) Notify(request *remoting.Command) error {
	return c.ask(*request, 0, remoting.FlagOneway)
}

// Call sends the client a request and waits for its response, whatever the code. It must not be
// called from a Session's methods, which would keep the response from being read.
func (c *Conn) Call(ctx context.Context, request *remoting.Command) (*remoting.Command, error) {
	answer := make(chan *remoting.Command, 1)
	c.mu.Lock()
	if c.calls == nil {
		c.calls = make(map[int32]chan<- *remoting.Command)
	}
	c.lastOpaque++
	opaque := c.lastOpaque
	c.calls[opaque] = answer
	c.mu.Unlock()
	defer c.takeCall(opaque)

	if err := c.ask(*request, opaque, 0); err != nil {
		return nil, err
	}
	select {
	case response := <-answer:
		return response, nil
	case <-c.Done():
		return nil, fmt.Errorf("wait for %s: %w", c.remote, net.ErrClosed)
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for %s: %w", c.remote, ctx.Err())
	}
}

func (c *Conn) ask(request remoting.Command, opaque, flag int32) error {
	request.Opaque, request.Flag = opaque, flag
	err := ErrCongested
	if !c.Congested() {
		err = c.send(&request, nil)
	}
	if err != nil {
		return fmt.Errorf("send to %s: %w", c.remote, err)
	}
	return nil
}

func (c *Conn) takeCall(opaque int32) chan<- *remoting.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.calls[opaque]
	delete(c.calls, opaque)
	return answer
}

func (c *Conn) complete(response *remoting.Command) {
	if answer := c.takeCall(response.Opaque); answer != nil {
		answer <- response.Clone()
	}
}
