package rmqgrpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

var statusOK = &rmqpb.Status{Code: rmqpb.Code_OK}

// fakeProxy is a scripted gRPC server on loopback. Its fields must be set before it is first called.
type fakeProxy struct {
	rmqpb.UnimplementedMessagingServiceServer
	t       *testing.T
	addr    string
	options []grpc.ServerOption
	server  *grpc.Server

	route []*rmqpb.MessageQueue
	// onSend, if set, gives the status of a send's one entry.
	onSend func(context.Context) (*rmqpb.Status, error)

	calls    stage.Log[metadata.MD]
	sent     stage.Log[*rmqpb.SendMessageRequest]
	settings stage.Log[*rmqpb.Settings]
	ended    stage.Log[*rmqpb.EndTransactionRequest]
	known    sync.Map // the client ids that have sent Settings
	commands chan *rmqpb.TelemetryCommand
	messages chan *rmqpb.Message
}

func startProxy(t *testing.T, options ...grpc.ServerOption) *fakeProxy {
	p := &fakeProxy{t: t, addr: "127.0.0.1:0", options: options, commands: make(chan *rmqpb.TelemetryCommand), messages: make(chan *rmqpb.Message, 8)}
	// Like Apache's behind NAT, it names a port that nobody can reach.
	p.route = []*rmqpb.MessageQueue{queueAt("broker-a", "127.0.0.1:1", rmqpb.MessageType_NORMAL)}
	p.start()
	t.Cleanup(func() { p.server.Stop() })
	return p
}

func (p *fakeProxy) start() {
	listener, err := net.Listen("tcp", p.addr)
	require.NoError(p.t, err)
	p.addr, p.server = listener.Addr().String(), grpc.NewServer(append(p.options, grpc.WaitForHandlers(true))...)
	rmqpb.RegisterMessagingServiceServer(p.server, p)
	go p.server.Serve(listener) //nolint:errcheck // It ends with Stop.
}

// restart keeps the address and forgets the clients.
func (p *fakeProxy) restart() {
	p.server.Stop()
	p.known.Clear()
	p.start()
}

func queueAt(broker, addr string, types ...rmqpb.MessageType) *rmqpb.MessageQueue {
	host, portText, _ := net.SplitHostPort(addr)
	port, _ := strconv.Atoi(portText)
	endpoints := &rmqpb.Endpoints{Addresses: []*rmqpb.Address{{Host: host, Port: int32(port)}}}
	return &rmqpb.MessageQueue{Permission: rmqpb.Permission_READ_WRITE, AcceptMessageTypes: types, Broker: &rmqpb.Broker{Name: broker, Endpoints: endpoints}}
}

func clientID(ctx context.Context) string {
	return metadata.ValueFromIncomingContext(ctx, "x-mq-client-id")[0]
}

func (p *fakeProxy) knows(ctx context.Context) bool {
	_, known := p.known.Load(clientID(ctx))
	return known
}

func (p *fakeProxy) QueryRoute(context.Context, *rmqpb.QueryRouteRequest) (*rmqpb.QueryRouteResponse, error) {
	return &rmqpb.QueryRouteResponse{Status: statusOK, MessageQueues: p.route}, nil
}

func (p *fakeProxy) Heartbeat(ctx context.Context, _ *rmqpb.HeartbeatRequest) (*rmqpb.HeartbeatResponse, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	if p.calls.Add(md); !p.knows(ctx) {
		return &rmqpb.HeartbeatResponse{Status: &rmqpb.Status{Code: rmqpb.Code_UNRECOGNIZED_CLIENT_TYPE}}, nil
	}
	return &rmqpb.HeartbeatResponse{Status: statusOK}, nil
}

func (p *fakeProxy) SendMessage(ctx context.Context, request *rmqpb.SendMessageRequest) (_ *rmqpb.SendMessageResponse, err error) {
	p.sent.Add(request)
	outcome := statusOK
	if p.onSend != nil {
		outcome, err = p.onSend(ctx)
	}
	return &rmqpb.SendMessageResponse{Status: statusOK, Entries: []*rmqpb.SendResultEntry{{Status: outcome}}}, err
}

func (p *fakeProxy) EndTransaction(_ context.Context, request *rmqpb.EndTransactionRequest) (*rmqpb.EndTransactionResponse, error) {
	p.ended.Add(request)
	return &rmqpb.EndTransactionResponse{Status: statusOK}, nil
}

func (p *fakeProxy) AckMessage(context.Context, *rmqpb.AckMessageRequest) (*rmqpb.AckMessageResponse, error) {
	return &rmqpb.AckMessageResponse{Status: statusOK}, nil
}

func (p *fakeProxy) Telemetry(stream rmqpb.MessagingService_TelemetryServer) error {
	received := make(chan *rmqpb.TelemetryCommand)
	go func() {
		defer close(received)
		for command, err := stream.Recv(); err == nil; command, err = stream.Recv() {
			received <- command
		}
	}()
	for {
		select {
		case command := <-p.commands:
			_ = stream.Send(command)
		case command, open := <-received:
			if !open {
				return nil
			}
			p.known.Store(clientID(stream.Context()), true)
			p.settings.Add(command.GetSettings())
			_ = stream.Send(&rmqpb.TelemetryCommand{Status: statusOK, Command: command.Command})
		}
	}
}

func (p *fakeProxy) ReceiveMessage(_ *rmqpb.ReceiveMessageRequest, stream rmqpb.MessagingService_ReceiveMessageServer) error {
	finish := func(code rmqpb.Code) error {
		return stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Status{Status: &rmqpb.Status{Code: code}}})
	}
	if !p.knows(stream.Context()) {
		return finish(rmqpb.Code_INTERNAL_SERVER_ERROR)
	}
	select {
	case m := <-p.messages:
		return errors.Join(finish(rmqpb.Code_OK), stream.Send(&rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Message{Message: m}}))
	case <-time.After(20 * time.Millisecond):
		return finish(rmqpb.Code_MESSAGE_NOT_FOUND)
	}
}

func newClient(t *testing.T, addr string, options ...rocketmq.Option) *rocketmq.Client {
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	client, err := rmqgrpc.NewClient(addr, append(options, rocketmq.WithLogger(quiet))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
	return client
}

func newProducer(t *testing.T, client *rocketmq.Client, options ...producer.Option) *producer.DefaultProducer {
	p, err := producer.New(client, options...)
	require.NoError(t, err)
	return p
}

func message() *rocketmq.Message { return &rocketmq.Message{Topic: "orders", Body: []byte("x")} }

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, patience, time.Millisecond, what)
}
