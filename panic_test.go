package rocketmq_test

import (
	"context"
	"crypto/tls"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestAPanicWhileConnectingFailsTheCall(t *testing.T) {
	cluster := rmqtest.Start(t, rmqtest.WithTLS())
	verifying := cluster.TLSConfig().Clone()
	verifying.VerifyConnection = func(tls.ConnectionState) error { panic("boom") }
	for name, client := range map[string]*rocketmq.Client{
		"resolver": newClient(t, "", rocketmq.WithResolver(func(context.Context) ([]string, error) { panic("boom") })),
		"credentials": newClient(t, cluster.NameServer(),
			rocketmq.WithCredentialsProvider(func(context.Context) (rocketmq.Credentials, error) { panic("boom") })),
		"dialer": newClient(t, cluster.NameServer(), rocketmq.WithDialer(func(context.Context, string, string) (net.Conn, error) { panic("boom") })),
		"TLS":    newClient(t, cluster.NameServer(), rocketmq.WithTLS(verifying)),
	} {
		assert.ErrorContains(t, send(t, client), "panic: boom", name)
	}
}

func TestHooksThatPanicChangeNoOutcome(t *testing.T) {
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	var panics, ends, handled atomic.Int32
	client := cluster.Client(rocketmq.WithHooks(rocketmq.Hooks{
		AfterSend:   func(context.Context, *rocketmq.SendInfo, rocketmq.SendOutcome) { ends.Inc() },
		AfterHandle: func(context.Context, *rocketmq.HandleInfo, rocketmq.HandleOutcome) { ends.Inc() },
		OnEvent: func(e rocketmq.Event) {
			if e.Kind == rocketmq.EventCallbackPanicked {
				panics.Inc()
			}
		},
	}), rocketmq.WithHooks(rocketmq.Hooks{
		BeforeSend:   func(context.Context, *rocketmq.SendInfo) context.Context { panic("boom") },
		AfterSend:    func(context.Context, *rocketmq.SendInfo, rocketmq.SendOutcome) { panic("boom") },
		BeforeHandle: func(context.Context, *rocketmq.HandleInfo) context.Context { panic("boom") },
		AfterHandle:  func(context.Context, *rocketmq.HandleInfo, rocketmq.HandleOutcome) { panic("boom") },
	}))
	require.NoError(t, send(t, client))

	push, err := consumer.NewPush(client, "billing", consumer.WithStart(consumer.FromFirst()), consumer.WithMaxRetries(0))
	require.NoError(t, err)
	require.NoError(t, push.Subscribe("orders", rocketmq.All(), func(context.Context, *rocketmq.Delivery) error {
		handled.Inc()
		return nil
	}))
	go func() { assert.NoError(t, push.Run(t.Context())) }()
	cluster.WaitForGroup("billing", "orders")
	assert.Empty(t, cluster.DeadLetters("billing"))
	assert.Equal(t, []int32{1, 2, 4}, []int32{handled.Load(), ends.Load(), panics.Load()})
}
