package gateway_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

var (
	orders  = &rmqpb.Resource{Name: "orders"}
	billing = &rmqpb.Resource{Name: "billing"}
)

// caller speaks the bare protocol, to send what no client library would. It uses the topic orders and the group billing.
type caller struct {
	rmqpb.MessagingServiceClient
	t    *testing.T
	ctx  context.Context
	conn *grpc.ClientConn
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) *caller {
	conn, err := grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return (&caller{MessagingServiceClient: rmqpb.NewMessagingServiceClient(conn), t: t, conn: conn}).as(rand.Text())
}

func newCaller(t *testing.T, cluster *rmqtest.Cluster) *caller {
	return dial(t, cluster.GRPC(), grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return cluster.Dial(ctx, "tcp", addr) }))
}

// as is another client on the same connection.
func (c caller) as(id string) *caller {
	c.ctx = metadata.AppendToOutgoingContext(c.t.Context(), "x-mq-client-id", id)
	return &c
}

func message(body string) *rmqpb.Message {
	return &rmqpb.Message{Topic: orders, Body: []byte(body), SystemProperties: &rmqpb.SystemProperties{MessageId: "01" + rand.Text()}}
}

func (c *caller) send(messages ...*rmqpb.Message) *rmqpb.SendMessageResponse {
	response, err := c.SendMessage(c.ctx, &rmqpb.SendMessageRequest{Messages: messages})
	require.NoError(c.t, err)
	return response
}

func (c *caller) heartbeat() *rmqpb.Status {
	response, err := c.Heartbeat(c.ctx, new(rmqpb.HeartbeatRequest))
	require.NoError(c.t, err)
	return response.Status
}

func (c *caller) route(dialled *rmqpb.Endpoints) *rmqpb.QueryRouteResponse {
	response, err := c.QueryRoute(c.ctx, &rmqpb.QueryRouteRequest{Topic: orders, Endpoints: dialled})
	require.NoError(c.t, err)
	return response
}

func receiveRequest(wait time.Duration) *rmqpb.ReceiveMessageRequest {
	return &rmqpb.ReceiveMessageRequest{
		Group: billing, MessageQueue: &rmqpb.MessageQueue{Topic: orders, Broker: &rmqpb.Broker{Name: "broker-a"}},
		BatchSize: 32, InvisibleDuration: durationpb.New(time.Minute), LongPollingTimeout: durationpb.New(wait),
	}
}

func pushRequest(wait time.Duration) *rmqpb.ReceiveMessageRequest {
	request := receiveRequest(wait)
	request.AutoRenew, request.InvisibleDuration = true, nil
	return request
}

func (c *caller) startReceiving(request *rmqpb.ReceiveMessageRequest) (wait func() ([]*rmqpb.Message, rmqpb.Code)) {
	stream, err := c.ReceiveMessage(c.ctx, request)
	require.NoError(c.t, err)
	return func() (messages []*rmqpb.Message, code rmqpb.Code) {
		for {
			part, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return messages, code
			}
			require.NoError(c.t, err)
			if code = max(code, part.GetStatus().GetCode()); part.GetMessage() != nil {
				messages = append(messages, part.GetMessage())
			}
		}
	}
}

func (c *caller) receive(request *rmqpb.ReceiveMessageRequest) ([]*rmqpb.Message, rmqpb.Code) {
	return c.startReceiving(request)()
}

func (c *caller) receiveOne(request *rmqpb.ReceiveMessageRequest) *rmqpb.Message {
	c.t.Helper()
	got, code := c.receive(request)
	require.Len(c.t, got, 1, code)
	return got[0]
}

func (c *caller) ack(handle string) rmqpb.Code {
	response, err := c.AckMessage(c.ctx, &rmqpb.AckMessageRequest{Group: billing, Topic: orders, Entries: []*rmqpb.AckMessageEntry{{ReceiptHandle: handle}}})
	require.NoError(c.t, err)
	return response.Status.Code
}

// openStream returns once the Settings of a producer are answered.
func (c *caller) openStream() (rmqpb.MessagingService_TelemetryClient, error) {
	stream, err := c.Telemetry(c.ctx)
	require.NoError(c.t, err)
	settings := &rmqpb.Settings{PubSub: &rmqpb.Settings_Publishing{Publishing: &rmqpb.Publishing{Topics: []*rmqpb.Resource{orders}}}}
	_ = stream.Send(&rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_Settings{Settings: settings}}) // Recv gives the cause.
	_, err = stream.Recv()
	return stream, err
}
