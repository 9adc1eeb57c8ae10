package rmqgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/retry"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

const (
	// maxCommands bounds a proxy's commands that are being served at once. It asks again about the transactions left out.
	maxCommands = 256
	// abandonAfter ends a session that fails and that nothing has asked for.
	abandonAfter = 10 * time.Minute
)

// identity is one consumer or transactional producer. A proxy keeps one set of Settings for each client id, so each needs its own.
type identity struct {
	transport *grpcTransport
	id        string
	group     *rmqpb.Resource // nil for a producer
	kind      rmqpb.ClientType
	// describe fills in what it publishes or subscribes to.
	describe func(*rmqpb.Settings)
	// serve carries out a command, and returns the answer or nil.
	serve   func(context.Context, *conn, *rmqpb.TelemetryCommand) *rmqpb.TelemetryCommand
	serving chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc

	mu       sync.Mutex          // guards the sessions' state too
	sessions map[string]*session // by the endpoint's name
}

func (t *grpcTransport) newIdentity(kind rmqpb.ClientType) *identity {
	i := &identity{
		transport: t, id: fmt.Sprintf("%s@%d", t.clientID, t.identities.Inc()), kind: kind,
		serving: make(chan struct{}, maxCommands), sessions: make(map[string]*session),
	}
	i.ctx, i.cancel = context.WithCancel(t.ctx)
	return i
}

// session keeps a Telemetry stream open to one of an endpoint's proxies. Only that proxy knows the identity.
type session struct {
	*identity
	endpoint *endpoint
	// refresh has the Settings sent again, and checks that the proxy still knows the identity.
	refresh syncx.Signal

	conn    *conn           // nil while there is no stream
	granted *rmqpb.Settings // the proxy's latest answer
	err     error           // why there is no stream; nil before the first attempt has ended
	usedAt  time.Time
	changed syncx.Broadcast
}

// session starts one if there is none. It does not wait.
func (i *identity) session(e *endpoint) *session {
	i.mu.Lock()
	defer i.mu.Unlock()
	s := i.sessions[e.name]
	if s == nil {
		s = &session{identity: i, endpoint: e, refresh: syncx.NewSignal()}
		i.sessions[e.name] = s
		i.transport.spawn(s.run)
	}
	s.usedAt = time.Now()
	return s
}

func (i *identity) refreshAll() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, s := range i.sessions {
		s.refresh.Raise()
	}
}

// leave ends the sessions. A proxy that misses the notice forgets the identity after two minutes.
func (i *identity) leave(ctx context.Context) {
	var conns []*conn
	i.mu.Lock()
	for _, s := range i.sessions {
		if s.conn != nil && !s.conn.down.Load() {
			conns = append(conns, s.conn)
		}
	}
	i.mu.Unlock()
	i.cancel()
	_ = syncx.Each(len(conns), conns, func(c *conn) error {
		return c.invoke(ctx, i.id, i.transport.config.RequestTimeout, rmqpb.MessagingService_NotifyClientTermination_FullMethodName,
			&rmqpb.NotifyClientTerminationRequest{Group: i.group}, new(rmqpb.NotifyClientTerminationResponse))
	})
}

// await returns the proxy that knows the identity, and its Settings. It waits only for the first attempt.
func (s *session) await(ctx context.Context) (*conn, *rmqpb.Settings, error) {
	for {
		s.mu.Lock()
		c, granted, err, changed := s.conn, s.granted, s.err, s.changed.Next()
		s.mu.Unlock()
		if c != nil || err != nil {
			return c, granted, err
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return nil, nil, rocketmq.ErrClosed
		case <-ctx.Done():
			return nil, nil, &transport.Error{Err: fmt.Errorf("wait for the proxy's settings: %w", ctx.Err()), Failure: transport.Unreachable}
		}
	}
}

// call makes a call on the session's proxy.
func (s *session) call(ctx context.Context, method string, request proto.Message, answer reply) (*conn, error) {
	c, _, err := s.await(ctx)
	if err == nil {
		err = c.invoke(ctx, s.id, s.transport.config.RequestTimeout, method, request, answer)
	}
	return c, s.checked(err)
}

// checked returns a call's error. Apache's proxy answers with an internal one when it has forgotten the client.
func (s *session) checked(err error) error {
	if transport.FailureOf(err) != transport.Refused {
		s.refresh.Raise()
	}
	return err
}

func (s *session) set(c *conn, granted *rmqpb.Settings, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn, s.granted, s.err = c, cmp.Or(granted, s.granted), err
	s.changed.Raise()
}

func (s *session) run() {
	var pause retry.Backoff
	for logged := false; s.ctx.Err() == nil && !s.abandon(); {
		began := time.Now()
		err := s.endpoint.do(s.ctx, s.stream)
		s.set(nil, nil, fmt.Errorf("telemetry: %w", err))
		if time.Since(began) > s.transport.config.RequestTimeout {
			pause, logged = retry.Backoff{}, false
		}
		// A consumer's calls report it too, but nothing else would say that checks cannot arrive.
		if s.group == nil && !logged && s.ctx.Err() == nil && transport.FailureOf(err) != transport.Unreachable {
			logged = true
			s.transport.in.Emit(logrus.WarnLevel, instance.Event{Kind: string(rocketmq.EventTransactionUnsettled), Err: err, Detail: "the proxy cannot send transaction checks; trying again"})
		}
		_ = syncx.Sleep(s.ctx, pause.Next())
	}
}

func (s *session) abandon() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	unwanted := s.endpoint.name != "" && time.Since(s.usedAt) > abandonAfter
	if unwanted {
		delete(s.sessions, s.endpoint.name)
	}
	return unwanted
}

// telemetry is one stream of a session.
type telemetry struct {
	*session
	proxy   *conn
	stream  grpc.ClientStream
	sending sync.Mutex
}

// stream holds one stream until it fails, and returns why.
func (s *session) stream(c *conn) error {
	config := &s.transport.config
	ctx, end := context.WithCancelCause(s.ctx)
	defer end(nil)
	stream, err := c.stream(ctx, s.id, rmqpb.MessagingService_Telemetry_FullMethodName, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true})
	if err != nil {
		return err
	}
	t := &telemetry{session: s, proxy: c, stream: stream}
	unanswered := time.AfterFunc(2*config.RequestTimeout, func() { // Apache's proxy first asks a broker about the group.
		end(&transport.Error{Err: fmt.Errorf("wait for the settings of proxy %s: %w", c.addr, instance.ErrTimeout), Failure: transport.Unreachable})
	})
	defer unanswered.Stop()
	t.sendSettings()
	err = t.receive(ctx, sync.OnceFunc(func() {
		unanswered.Stop()
		s.transport.spawn(func() { end(t.keepAlive(ctx)) })
	}))
	return cmp.Or(context.Cause(ctx), err)
}

// send leaves a failure to receive, which gets its cause.
func (t *telemetry) send(command *rmqpb.TelemetryCommand) {
	t.sending.Lock()
	defer t.sending.Unlock()
	_ = t.stream.SendMsg(command)
}

func (t *telemetry) sendSettings() {
	host, _ := os.Hostname()
	settings := &rmqpb.Settings{
		ClientType: &t.kind, AccessPoint: t.proxy.endpoints(), RequestTimeout: durationpb.New(t.transport.config.RequestTimeout),
		UserAgent: &rmqpb.UA{Language: rmqpb.Language_GOLANG, Version: clientVersion, Platform: runtime.GOOS + "/" + runtime.GOARCH, Hostname: strings.ToValidUTF8(host, "?")},
	}
	t.describe(settings)
	t.send(&rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_Settings{Settings: settings}})
}

// keepAlive sends heartbeats until the proxy needs a new stream. Behind a load balancer, calls can move to another proxy without it.
func (t *telemetry) keepAlive(ctx context.Context) error {
	config := &t.transport.config
	for t.refresh.Wait(ctx, config.HeartbeatInterval); ctx.Err() == nil; t.refresh.Wait(ctx, config.HeartbeatInterval) {
		t.sendSettings()
		err := t.proxy.invoke(ctx, t.id, config.RequestTimeout, rmqpb.MessagingService_Heartbeat_FullMethodName,
			&rmqpb.HeartbeatRequest{Group: t.group, ClientType: t.kind}, new(rmqpb.HeartbeatResponse))
		if hasCode(err, rmqpb.Code_UNRECOGNIZED_CLIENT_TYPE) || err != nil && t.proxy.down.Load() {
			return err
		}
		_ = syncx.Sleep(ctx, retry.LastPause) // While a broker is down, every failed call asks for a refresh.
	}
	return nil
}

func (t *telemetry) receive(ctx context.Context, answered func()) error {
	for {
		command := new(rmqpb.TelemetryCommand)
		err := t.stream.RecvMsg(command)
		switch {
		case errors.Is(err, io.EOF), command.GetReconnectEndpointsCommand() != nil:
			return &transport.Error{Err: fmt.Errorf("proxy %s ended the stream", t.proxy.addr), Failure: transport.Busy}
		case err != nil:
			return t.proxy.failure(ctx, err, true)
		case command.Status != nil && command.Status.Code != rmqpb.Code_OK:
			return t.proxy.refusal(command.Status)
		case command.GetSettings() != nil:
			t.set(t.proxy, command.GetSettings(), nil)
			answered()
			t.proxy.answered()
		default:
			t.startServing(command)
		}
	}
}

func (t *telemetry) startServing(command *rmqpb.TelemetryCommand) {
	select {
	case t.serving <- struct{}{}:
	default:
		return
	}
	t.transport.spawn(func() {
		defer func() { <-t.serving }()
		if answer := t.serve(t.ctx, t.proxy, command); answer != nil {
			t.send(answer)
		}
	})
}
