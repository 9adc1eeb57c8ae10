package gateway_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/gateway"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// inBubble runs a test on a clock that skips waits, with the topic orders.
func inBubble(t *testing.T, test func(*testing.T, *rmqtest.Cluster, *caller)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		test(t, cluster, newCaller(t, cluster))
	})
}

func TestAPushConsumersMessageStaysHiddenAndItsFirstHandleWorks(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		cluster.Seed("orders", "slow")
		m := c.receiveOne(pushRequest(patience))
		for minute := range 8 {
			if minute == 4 {
				require.Equal(t, rmqpb.Code_OK, c.ack(m.SystemProperties.GetReceiptHandle()))
			}
			again, _ := c.receive(pushRequest(time.Minute))
			require.Empty(t, again, "minute %d", minute)
		}
	})
}

func TestTheMessagesOfAPushConsumerThatHasGoneReturn(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		cluster.Seed("orders", "held")
		c.receiveOne(pushRequest(patience))
		_, err := c.NotifyClientTermination(c.ctx, new(rmqpb.NotifyClientTerminationRequest))
		require.NoError(t, err)
		crashing := c.as("crashing").receiveOne(pushRequest(time.Second))
		require.EqualValues(t, 1, crashing.SystemProperties.GetDeliveryAttempt())
		require.EqualValues(t, 2, c.as("next").receiveOne(pushRequest(40*time.Second)).SystemProperties.GetDeliveryAttempt())
	})
}

func TestAReceiveThatIsGivenUpTakesNoMessage(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		ctx, giveUp := context.WithCancel(c.ctx)
		_, err := c.ReceiveMessage(ctx, receiveRequest(patience))
		require.NoError(t, err)
		time.Sleep(time.Second)
		giveUp()
		time.Sleep(time.Second)
		cluster.Seed("orders", "next")
		require.EqualValues(t, 1, c.receiveOne(receiveRequest(time.Second)).SystemProperties.GetDeliveryAttempt())
	})
}

// distantConn takes a while to bring each answer.
type distantConn struct{ net.Conn }

func (c distantConn) Read(p []byte) (int, error) {
	defer time.Sleep(100 * time.Millisecond)
	return c.Conn.Read(p)
}

// startDistantGateway needs a bubble.
func startDistantGateway(t *testing.T, cluster *rmqtest.Cluster) *caller {
	config, ln := configFor(cluster), bufconn.Listen(1<<16)
	config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := cluster.Dial(ctx, network, addr)
		return distantConn{conn}, err
	}
	t.Cleanup(gateway.Start(ln, config).Close)
	return dial(t, "gateway", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return ln.DialContext(ctx) }))
}

func TestMessagesOnTheirWayToACallerThatGoesReturnAtOnce(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ fifo, stops bool }{{false, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, next *caller) {
				require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{Ordered: test.fifo}))
				cluster.Seed("orders", "on its way")
				c, pops := startDistantGateway(t, cluster), cluster.On(rmqtest.Pop).Count()
				ctx, giveUp := context.WithCancel(c.ctx)
				defer giveUp()
				_, err := c.ReceiveMessage(ctx, receiveRequest(patience))
				require.NoError(t, err)
				pops.Wait(1)
				if synctest.Wait(); test.stops {
					_, err = c.NotifyClientTermination(c.ctx, new(rmqpb.NotifyClientTerminationRequest))
					require.NoError(t, err)
				} else {
					giveUp()
				}
				m := next.receiveOne(receiveRequest(2 * time.Second))
				if !test.fifo { // A broker counts every ordered pop.
					require.EqualValues(t, 1, m.SystemProperties.GetDeliveryAttempt())
				}
			})
		})
	}
}

func TestAnOrderedReceiveThatIsGivenUpLeavesTheQueueToItsRepeat(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{Ordered: true}))
		request := receiveRequest(patience)
		request.AttemptId = proto.String("repeated")
		ctx, giveUp := context.WithCancel(c.ctx)
		_, err := c.ReceiveMessage(ctx, request)
		require.NoError(t, err)
		synctest.Wait()
		giveUp()
		wait := c.startReceiving(request)
		synctest.Wait()
		cluster.Seed("orders", "held")
		got, _ := wait()
		require.Len(t, got, 1)
		got, _ = c.as("other").receive(receiveRequest(time.Second))
		require.Empty(t, got)
	})
}

func TestAConsumerThatWasToldOfOrderKeepsItOnABrokerThatLacksItsGroup(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, _ *caller) {
		require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{Ordered: true}))
		added := cluster.AddBroker()
		cluster.CreateTopic("orders", 1)
		p, err := producer.New(cluster.Client())
		require.NoError(t, err)
		for _, body := range []string{"first", "second"} {
			_, err = p.Send(t.Context(), &rocketmq.Message{Topic: "orders", Body: []byte(body)}, producer.ToQueue(rocketmq.Queue{Topic: "orders", Broker: added.Name()}))
			require.NoError(t, err)
		}
		pop, err := consumer.NewPop(cluster.GRPCClient(), "billing", consumer.WithOrdered())
		require.NoError(t, err)
		_, err = pop.Receive(t.Context(), "orders", rocketmq.All(), 1)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err = pop.Receive(ctx, "orders", rocketmq.All(), 1)
		require.ErrorIs(t, err, context.DeadlineExceeded, "the second must wait for the first")
	})
}

func TestAReceiveWaitsForTheSendThatCreatesItsTopic(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCaller(t, rmqtest.Start(t))
		require.Len(t, c.route(endpoints("localhost", 8081)).MessageQueues, 4)
		wait := c.startReceiving(receiveRequest(patience))
		time.Sleep(time.Second)
		c.as("producer").send(message("first"))
		got, _ := wait()
		require.Len(t, got, 1)
	})
}

func TestADeadLetterKeepsItsFirstTopicAndIsNotDeadLetteredAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{MaxRetries: 1}))
		cluster.Seed("orders", "poison")
		var attempts []int32
		for range 4 {
			got, _ := c.receive(receiveRequest(45 * time.Second))
			for _, m := range got {
				attempts = append(attempts, m.SystemProperties.GetDeliveryAttempt())
			}
			time.Sleep(20 * time.Second)
		}
		require.Equal(t, []int32{1, 2}, attempts)
		request := receiveRequest(patience)
		request.MessageQueue.Topic = &rmqpb.Resource{Name: "%DLQ%billing"}
		require.Equal(t, "orders", c.receiveOne(request).SystemProperties.DeadLetterQueue.GetTopic())
	})
}

func TestATransactionCanBeEndedLateAndUnknownEndsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		m := message("half")
		m.SystemProperties.MessageType = rmqpb.MessageType_TRANSACTION
		id := c.send(m).Entries[0].TransactionId
		end := func(id string, resolution rmqpb.TransactionResolution) rmqpb.Code {
			response, err := c.EndTransaction(c.as("other").ctx, &rmqpb.EndTransactionRequest{Topic: orders, TransactionId: id, Resolution: resolution})
			require.NoError(t, err)
			return response.Status.Code
		}
		require.Equal(t, rmqpb.Code_INVALID_TRANSACTION_ID, end("", rmqpb.TransactionResolution_COMMIT))
		require.Equal(t, rmqpb.Code_OK, end(id, rmqpb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED))
		time.Sleep(2 * time.Minute)
		require.Empty(t, cluster.Messages("orders"))
		require.Equal(t, rmqpb.Code_OK, end(id, rmqpb.TransactionResolution_COMMIT))
		require.Len(t, cluster.Messages("orders"), 1)
	})
}

func TestClientsAndTheirStreamsAreLimited(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *rmqtest.Cluster, c *caller) {
		for i := range 9 {
			_, err := c.openStream()
			require.Equal(t, i == 8, status.Code(err) == codes.ResourceExhausted, err)
		}
		for i := range 1999 {
			require.Equal(t, rmqpb.Code_OK, c.as(fmt.Sprint(i)).heartbeat().Code)
		}
		require.Equal(t, rmqpb.Code_TOO_MANY_REQUESTS, c.as("late").heartbeat().Code)
		time.Sleep(time.Minute)
		require.Equal(t, rmqpb.Code_OK, c.as("late").heartbeat().Code)
	})
}

func TestRenewedLeasesAreLimited(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		cluster.CreateTopic("orders", 8)
		cluster.Seed("orders", slices.Repeat([]string{"x"}, 10_100)...)
		var held []*rmqpb.Message
		for len(held) < 10_000 {
			got, code := c.receive(pushRequest(0))
			require.Equal(t, rmqpb.Code_OK, code)
			held = append(held, got...)
		}
		_, code := c.receive(pushRequest(0))
		require.Equal(t, rmqpb.Code_TOO_MANY_REQUESTS, code)
		for _, m := range held[:32] {
			require.Equal(t, rmqpb.Code_OK, c.ack(m.SystemProperties.GetReceiptHandle()))
		}
		_, code = c.receive(pushRequest(0))
		require.Equal(t, rmqpb.Code_OK, code)
	})
}

func TestParkedReceivesAreLimited(t *testing.T) {
	inBubble(t, func(t *testing.T, cluster *rmqtest.Cluster, c *caller) {
		request := receiveRequest(patience)
		request.MessageQueue.Topic = &rmqpb.Resource{Name: "awaited"}
		for range 4 {
			parking := newCaller(t, cluster)
			for range 1000 {
				parking.startReceiving(request)
			}
		}
		synctest.Wait()
		_, code := c.receive(request)
		require.Equal(t, rmqpb.Code_TOO_MANY_REQUESTS, code)
	})
}

func TestRestartsCostTheWaitingMessagesOfAFIFOGroupNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
		require.NoError(t, admin.New(cluster.Client()).CreateGroup(t.Context(), "billing", admin.GroupConfig{Ordered: true, MaxRetries: 1}))
		bodies := []string{"a", "b", "c", "d"}
		cluster.Seed("orders", bodies...)
		for _, body := range bodies {
			c, err := consumer.NewPush(cluster.GRPCClient(), "billing", consumer.WithOrdered())
			require.NoError(t, err)
			ctx, stop := context.WithTimeout(t.Context(), time.Minute)
			var got []any
			require.NoError(t, c.Subscribe("orders", rocketmq.All(), func(_ context.Context, d *rocketmq.Delivery) error {
				got = append(got, string(d.Body), d.Attempt)
				stop()
				synctest.Wait()
				return nil
			}))
			require.NoError(t, c.Run(ctx))
			require.Equal(t, []any{body, 1}, got)
		}
	})
}
