package instance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// longPoll is the timeout beyond which a call is expected to stay unanswered for a while.
const longPoll = 10 * time.Second

// Call is CallWithin with the client's request timeout.
func (in *MQClientInstance) Call(ctx context.Context, addr string, request *remoting.Command) (*remoting.Command, error) {
	return in.CallWithin(ctx, addr, request, in.config.RequestTimeout)
}

// CallWithin signs and sends a request, which it does not change, and returns the response whatever its code.
// An error that matches remoting.ErrNotSent means that the server cannot have seen the request.
func (in *MQClientInstance) CallWithin(ctx context.Context, addr string, request *remoting.Command, timeout time.Duration) (*remoting.Command, error) {
	return in.call(ctx, in.pool, addr, request, timeout)
}

// CallInto is CallWithin with a response to reuse, as in remoting.Conn.CallInto.
func (in *MQClientInstance) CallInto(ctx context.Context, addr string, request, response *remoting.Command, timeout time.Duration) error {
	return in.callInto(ctx, in.pool, addr, request, response, timeout)
}

// Do is Call for requests that have only one good answer: any other code is an error.
func (in *MQClientInstance) Do(ctx context.Context, addr string, request *remoting.Command) (*remoting.Command, error) {
	response, err := in.Call(ctx, addr, request)
	if err == nil {
		err = in.Refusal(addr, response)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (in *MQClientInstance) call(ctx context.Context, pool *remoting.Pool, addr string, request *remoting.Command, timeout time.Duration) (*remoting.Command, error) {
	response := new(remoting.Command)
	if err := in.callInto(ctx, pool, addr, request, response, timeout); err != nil {
		return nil, err
	}
	return response, nil
}

func (in *MQClientInstance) callInto(ctx context.Context, pool *remoting.Pool, addr string, request, response *remoting.Command, timeout time.Duration) error {
	request, err := in.signed(ctx, request)
	if err != nil {
		return err
	}
	p := in.peers.get(addr)
	if p != nil {
		defer p.begin(timeout > longPoll).Dec()
	}
	for began, resent := time.Now(), false; ; resent = true {
		conn, left, err := connect(ctx, pool, addr, timeout)
		if err == nil {
			err = conn.CallInto(ctx, request, response, left)
		}
		if err != nil {
			return in.failed(ctx, p, conn != nil, err)
		}
		if response.Code != protocol.GoAway {
			break
		}
		// The server is stopping and has not run the request. A new connection may reach another, behind a load balancer.
		pool.Retire(conn)
		in.suspectAddr(addr)
		if timeout -= time.Since(began); resent || timeout <= 0 {
			break
		}
	}
	if p != nil {
		p.heardFrom(response)
	}
	return nil
}

// CallAside sends a request beside others, so it neither connects nor judges the peer by a failure.
// wait returns what CallWithin would.
func (in *MQClientInstance) CallAside(ctx context.Context, addr string, request *remoting.Command, timeout time.Duration) (wait func() (*remoting.Command, error)) {
	type outcome struct {
		response *remoting.Command
		err      error
	}
	answered := make(chan outcome, 1)
	request, err := in.signed(ctx, request)
	if conn := in.pool.Connected(addr); conn == nil {
		err = fmt.Errorf("%w: not connected to %s", remoting.ErrNotSent, addr)
	} else if err == nil {
		err = conn.Go(ctx, request, timeout, func(response *remoting.Command, err error) { answered <- outcome{response, err} })
	}
	if err != nil {
		answered <- outcome{err: err}
	}
	return func() (*remoting.Command, error) {
		select {
		case o := <-answered:
			return o.response, o.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// OnewayWithin queues a request that gets no response; see FlushWrites. The timeout is for connecting.
// Waiting for room to write ends with ctx or the connection.
func (in *MQClientInstance) OnewayWithin(ctx context.Context, addr string, request *remoting.Command, timeout time.Duration) error {
	request, err := in.signed(ctx, request)
	if err != nil {
		return err
	}
	conn, _, err := connect(ctx, in.pool, addr, timeout)
	if err == nil {
		err = conn.Oneway(ctx, request)
	}
	if err != nil {
		return in.failed(ctx, in.peers.get(addr), conn != nil, err)
	}
	return nil
}

// FlushWrites waits until what is queued for addr has been handed to the socket.
func (in *MQClientInstance) FlushWrites(ctx context.Context, addr string) error {
	if conn := in.pool.Connected(addr); conn != nil {
		return conn.Flush(ctx)
	}
	return nil
}

// connect returns the connection to addr and what is left of timeout.
func connect(ctx context.Context, pool *remoting.Pool, addr string, timeout time.Duration) (*remoting.Conn, time.Duration, error) {
	if conn := pool.Connected(addr); conn != nil {
		return conn, timeout, nil
	}
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := pool.Get(ctx, addr)
	return conn, max(time.Until(deadline), time.Millisecond), err
}

// failed draws the consequences of a transport error, and explains it. p is nil for an address that no route names.
func (in *MQClientInstance) failed(ctx context.Context, p *peer, connected bool, err error) error {
	switch {
	case in.ctx.Err() != nil:
		return fmt.Errorf("%w: %w", ErrClosed, err)
	case p == nil || ctx.Err() != nil || errors.Is(err, remoting.ErrFrameTooLarge):
		return err
	}
	p.markDown()
	if !connected && !in.IsProxy(p.addr) {
		return fmt.Errorf("%w (the broker advertises this address; if clients cannot reach it, set its brokerIP1, or the --advertise of rmq dev)", err)
	}
	return err
}

// signed is on the way of every request.
func (in *MQClientInstance) signed(ctx context.Context, request *remoting.Command) (*remoting.Command, error) {
	if in.grpc != nil {
		return nil, errNoRemoting
	}
	var credentials Credentials
	if in.config.Credentials != nil {
		var err error
		if credentials, err = in.config.Credentials(ctx); err != nil {
			return nil, fmt.Errorf("%w: get credentials: %w", remoting.ErrNotSent, err)
		}
	}
	if credentials.AccessKey == "" && in.config.NamespaceV2 == "" {
		return request, nil
	}
	signed := *request
	signed.Fields = remoting.Fields{}
	for key, value := range request.Fields.All() {
		signed.Fields.Add(key, value)
	}
	if in.config.NamespaceV2 != "" {
		signed.Fields.Add("ns", in.config.NamespaceV2)
		signed.Fields.Add("nsd", "true")
	}
	if credentials.AccessKey != "" {
		protocol.Sign(&signed, credentials.AccessKey, credentials.SecretKey, credentials.SecurityToken)
	}
	return &signed, nil
}

// pingRequest is cheap, and every NameServer and broker answers it with some code.
func pingRequest() *remoting.Command {
	request := protocol.NewRequest(protocol.ReqGetKV, nil, nil)
	request.Fields.Add("namespace", "rocketmq-go")
	request.Fields.Add("key", "ping")
	return request
}

func (in *MQClientInstance) probe(ctx context.Context) *remoting.Command {
	request := pingRequest()
	if signed, err := in.signed(ctx, request); err == nil {
		return signed
	}
	return request // A refusal is a sign of life too.
}

// BrokerVersion returns the release number of the broker at addr. It asks only if the connection has not shown it yet.
func (in *MQClientInstance) BrokerVersion(ctx context.Context, addr string) (int16, error) {
	return in.BrokerVersionWithin(ctx, addr, in.config.RequestTimeout)
}

// BrokerVersionWithin is BrokerVersion with a timeout of its own.
func (in *MQClientInstance) BrokerVersionWithin(ctx context.Context, addr string, timeout time.Duration) (int16, error) {
	if p := in.peers.get(addr); p != nil {
		if version := p.version.Load(); version != 0 {
			return int16(version), nil
		}
	}
	response, err := in.CallWithin(ctx, addr, pingRequest(), timeout)
	if err != nil {
		return 0, err
	}
	return response.Version, nil
}

// PrivatePool is a private set of connections. Closing it is the only way to take back a request that a broker has parked.
// It sends no heartbeats.
type PrivatePool struct {
	in     *MQClientInstance
	pool   *remoting.Pool
	ctx    context.Context
	cancel context.CancelFunc
}

// NewPrivatePool returns a pool that its caller must close.
func (in *MQClientInstance) NewPrivatePool() *PrivatePool {
	private := &PrivatePool{in: in, pool: remoting.NewPool(in.config.Transport)}
	private.ctx, private.cancel = context.WithCancel(in.ctx)
	return private
}

// CallWithin is MQClientInstance.CallWithin on the pool's connection.
func (p *PrivatePool) CallWithin(ctx context.Context, addr string, request *remoting.Command, timeout time.Duration) (*remoting.Command, error) {
	if p.ctx.Err() != nil {
		return nil, fmt.Errorf("%w: %w", remoting.ErrNotSent, ErrClosed)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	return p.in.call(privateContext{ctx, p.ctx}, p.pool, addr, request, timeout)
}

// privateContext has ended as soon as its pool has, so that closing a pool is never blamed on the broker.
type privateContext struct {
	context.Context
	private context.Context
}

func (c privateContext) Err() error {
	if c.private.Err() != nil {
		<-c.Done()
	}
	return c.Context.Err()
}

// Close ends the pool's calls and connections.
func (p *PrivatePool) Close() {
	p.cancel()
	_ = p.pool.Close() // always nil
}
