package devserver_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// "billing" and "auditor" have only the rights that they need. "nosy" may read all but the topic "secret".
const accounts = `
accounts:
- {accessKey: root, secretKey: s, admin: true}
- {accessKey: billing, secretKey: s, topicPerms: [secret=PUB|SUB], groupPerms: [billing=SUB]}
- {accessKey: auditor, secretKey: s, topicPerms: ["%DLQ%billing=SUB"], groupPerms: [audit=SUB]}
- {accessKey: nosy, secretKey: s, defaultTopicPerm: SUB, defaultGroupPerm: SUB, topicPerms: [secret=DENY]}
`

type runner interface {
	Subscribe(string, rocketmq.Filter, consumer.Handler) error
	Run(context.Context) error
}

func TestAFailedMessageStaysWithThoseWhoMayReadItsTopic(t *testing.T) {
	t.Parallel()
	first, once, soon := consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(1), consumer.WithRetryDelay(func(int) time.Duration { return time.Millisecond })
	push := func(c *rocketmq.Client, group string) (runner, error) {
		return consumer.NewPush(c, group, first, once, soon)
	}
	pop := func(c *rocketmq.Client, group string) (runner, error) {
		return consumer.NewPop(c, group, first, once, soon)
	}
	overGRPC := func(c *rocketmq.Client, group string) (runner, error) { return consumer.NewPop(c, group, once, soon) }
	for name, kind := range map[string]struct {
		grpc bool
		new  func(*rocketmq.Client, string) (runner, error)
	}{"push": {false, push}, "pop": {false, pop}, "gRPC": {true, overGRPC}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "plain_acl.yml")
			require.NoError(t, os.WriteFile(file, []byte(accounts), 0o600))
			srv, _ := startLogged(t, devserver.WithACLFile(file), devserver.WithSetting("messageDelayLevel", "1ms"))
			connect, addr := rocketmq.NewClient, srv.NameServer()
			if kind.grpc {
				grpcAddr, err := srv.ListenGRPC("127.0.0.1:0")
				require.NoError(t, err)
				connect, addr = rmqgrpc.NewClient, grpcAddr.String()
			}
			client := func(account string) *rocketmq.Client {
				c, err := connect(addr, rocketmq.WithCredentials(account, "s"), rocketmq.WithLogger(listener.Silent()))
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, c.Close(context.Background())) })
				return c
			}
			conn, err := remoting.Dial(t.Context(), srv.Broker(), remoting.Config{})
			require.NoError(t, err)
			defer conn.Close()
			pull := func(account, topic string) int32 {
				request := protocol.NewRequest(protocol.ReqPull, &protocol.PullRequest{
					Group: "reader", Topic: topic, MaxMessages: 1, SysFlag: protocol.PullFlagExpression, Expression: protocol.AllTags,
				}, nil)
				protocol.Sign(request, account, "s", "")
				response, err := conn.Call(t.Context(), request, time.Minute)
				require.NoError(t, err)
				return response.Code
			}
			failAll := func(account, group, topic string) {
				c, err := kind.new(client(account), group)
				require.NoError(t, err)
				require.NoError(t, c.Subscribe(topic, rocketmq.All(), func(context.Context, *rocketmq.Delivery) error { return errors.New("no") }))
				go func() { _ = c.Run(t.Context()) }() // Without it no dead letter comes.
				eventually(t, func() bool { return pull("root", protocol.DeadLetterTopic(group)) == protocol.Success })
			}

			p, err := producer.New(client("billing"))
			require.NoError(t, err)
			_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "secret", Body: []byte("x")})
			require.NoError(t, err)
			failAll("billing", "billing", "secret")
			failAll("auditor", "audit", "%DLQ%billing")
			for _, topic := range []string{"%RETRY%billing", "%RETRY%billing_secret", "%DLQ%billing", "%RETRY%audit", "%RETRY%audit_%DLQ%billing", "%DLQ%audit"} {
				require.NotEqual(t, protocol.Success, pull("nosy", topic), topic)
			}
		})
	}
}
