package gateway_test

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func endpoints(host string, port int32) *rmqpb.Endpoints {
	return &rmqpb.Endpoints{Scheme: rmqpb.AddressScheme_DOMAIN_NAME, Addresses: []*rmqpb.Address{{Host: host, Port: port}}}
}

func startServer(t *testing.T, options ...devserver.Option) (_ *devserver.Server, grpcAddr string) {
	srv, err := devserver.Start(t.Context(), options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, srv.Close(context.Background())) })
	addr, err := srv.ListenGRPC("127.0.0.1:0")
	require.NoError(t, err)
	return srv, addr.String()
}

func TestOnePortTakesTLSAndPlainText(t *testing.T) {
	t.Parallel()
	_, addr := startServer(t)
	silent, err := net.Dial("tcp", addr) // It must not hold up the stop.
	require.NoError(t, err)
	defer silent.Close()
	trusting := grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))
	require.Equal(t, rmqpb.Code_OK, dial(t, addr, trusting).send(message("secure")).Status.Code)
	require.Equal(t, rmqpb.Code_OK, dial(t, addr).send(message("plain")).Status.Code)
}

func TestAClusterThatDemandsTLSDemandsItOverGRPC(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTLS())
	require.NoError(t, sendTo(t, cluster.GRPCClient(), "orders"))
	plain := newCaller(t, cluster)
	_, err := plain.Heartbeat(plain.ctx, new(rmqpb.HeartbeatRequest))
	require.Error(t, err)
}

func sendTo(t *testing.T, client *rocketmq.Client, topic string) error {
	p, err := producer.New(client, producer.WithRetries(0))
	require.NoError(t, err)
	_, err = p.Send(t.Context(), &rocketmq.Message{Topic: topic, Body: []byte("x")})
	return err
}

// The broker trusts the gateway's address, and all of the callers have one id.
func TestTheGatewayActsWithItsCallersRightsAlone(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "plain_acl.yml")
	require.NoError(t, os.WriteFile(file, []byte(`
globalWhiteRemoteAddresses: [127.0.0.1]
accounts:
- {accessKey: administrator, secretKey: admin-secret, admin: true}
- {accessKey: application, secretKey: app-secret, topicPerms: [open=PUB|SUB, outbound=PUB], groupPerms: [billing=SUB]}
`), 0o600))
	_, addr := startServer(t, devserver.WithACLFile(file))
	connect := func(options ...rocketmq.Option) *rocketmq.Client {
		client, err := rmqgrpc.NewClient(addr, append(options, rocketmq.WithClientID("same"))...)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
		return client
	}
	require.NoError(t, sendTo(t, connect(rocketmq.WithCredentials("administrator", "admin-secret")), "closed"))
	application := connect(rocketmq.WithCredentials("application", "app-secret"))
	receive := func(group, topic string) error {
		pop, err := consumer.NewPop(application, group)
		require.NoError(t, err)
		defer pop.Close(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		got, err := pop.Receive(ctx, topic, rocketmq.All(), 1)
		if err != nil {
			return err
		}
		return pop.DeadLetter(ctx, got[0], os.ErrInvalid)
	}
	require.NoError(t, sendTo(t, application, "open"))
	require.NoError(t, sendTo(t, application, "outbound"))
	require.NoError(t, receive("billing", "open"))
	for name, err := range map[string]error{
		"send":         sendTo(t, application, "closed"),
		"receive":      receive("billing", "outbound"),
		"group":        receive("others", "open"),
		"no keys":      sendTo(t, connect(), "open"),
		"wrong secret": sendTo(t, connect(rocketmq.WithCredentials("administrator", "app-secret")), "open"),
		"unknown key":  sendTo(t, connect(rocketmq.WithCredentials("stranger", "app-secret")), "open"),
	} {
		assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied, name)
	}
}

func TestAConsumerThatMayNotUseItsGroupIsToldSoWhateverItsOptions(t *testing.T) {
	t.Parallel()
	account := rmqtest.Account{AccessKey: "application", SecretKey: "app-secret", Subscribe: []string{"orders"}}
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithACL(account))
	client := cluster.GRPCClient(rocketmq.WithCredentials(account.AccessKey, account.SecretKey))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, option := range []consumer.PopOption{consumer.WithOrdered(), consumer.WithMaxRetries(20)} {
		pop, err := consumer.NewPop(client, "billing", option)
		require.NoError(t, err)
		_, err = pop.Receive(ctx, "orders", rocketmq.All(), 1)
		assert.ErrorIs(t, err, rocketmq.ErrPermissionDenied)
	}
}

func TestRoutesNameTheAddressThatWasDialledWhateverTheBrokerAdvertises(t *testing.T) {
	t.Parallel()
	outside, err := net.Listen("tcp", "127.0.0.1:0") // Nothing answers there, as for a host's port from inside a container.
	require.NoError(t, err)
	defer outside.Close()
	_, addr := startServer(t, devserver.WithSetting("advertisedPort", strconv.Itoa(outside.Addr().(*net.TCPAddr).Port)))
	c, dialled := dial(t, addr), endpoints("mq.example", 18081)
	require.Equal(t, rmqpb.Code_OK, c.send(message("x")).Status.Code)
	c.receiveOne(receiveRequest(patience))
	assigned, err := c.QueryAssignment(c.ctx, &rmqpb.QueryAssignmentRequest{Topic: orders, Group: billing, Endpoints: dialled})
	require.NoError(t, err)
	require.Len(t, assigned.Assignments, 1)
	for _, q := range append(c.route(dialled).MessageQueues, assigned.Assignments[0].MessageQueue) {
		require.True(t, proto.Equal(dialled, q.Broker.Endpoints), q)
	}
}

func TestAConsumerIsAMemberOfItsGroupUntilItStops(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	c, operator := newCaller(t, cluster).as("python@7"), admin.New(cluster.Client())
	request := receiveRequest(patience)
	request.FilterExpression = &rmqpb.FilterExpression{Expression: "paid"}
	wait := c.startReceiving(request)
	var members admin.Members
	await := func(n int) {
		cluster.WaitUntil("the members", func() bool {
			members, _ = operator.Members(t.Context(), "billing")
			return len(members.Connections) == n
		})
	}
	await(1)
	require.Equal(t, []any{"python@7", "orders"}, []any{members.Connections[0].ClientID, members.Subscriptions[0].Topic})
	_, err := c.NotifyClientTermination(c.ctx, new(rmqpb.NotifyClientTerminationRequest))
	require.NoError(t, err)
	_, code := wait()
	require.Equal(t, rmqpb.Code_MESSAGE_NOT_FOUND, code)
	await(0)
}

// A receipt handle ends in a log offset, which a caller can replace.
func TestAForgedHandleDeadLettersNoMessageThatIsNotYetDue(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	p, err := producer.New(cluster.Client())
	require.NoError(t, err)
	waiting, err := p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte("later"), Delay: time.Hour})
	require.NoError(t, err)
	_, logOffset, err := protocol.ParseOffsetID(waiting.OffsetID)
	require.NoError(t, err)

	c := newCaller(t, cluster)
	c.send(message("now"))
	handle := c.receiveOne(receiveRequest(patience)).SystemProperties.GetReceiptHandle()
	response, err := c.ForwardMessageToDeadLetterQueue(c.ctx, &rmqpb.ForwardMessageToDeadLetterQueueRequest{
		Group: billing, Topic: orders, ReceiptHandle: handle[:strings.LastIndexByte(handle, ' ')+1] + strconv.FormatInt(logOffset, 10),
	})
	require.NoError(t, err)
	require.Contains(t, response.Status.Message, "has not been delivered")
}
