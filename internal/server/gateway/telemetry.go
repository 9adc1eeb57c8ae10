package gateway

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// pushWait is how long a push consumer is told to wait in each receive.
const pushWait = 20 * time.Second

// telemetry is one of a client's streams.
type telemetry struct {
	ctx context.Context
	// checks is unbuffered. The connection to the broker bounds the checks that wait for it.
	checks chan *rmqpb.TelemetryCommand
}

// Telemetry answers each Settings, and brings the brokers' transaction checks.
func (s service) Telemetry(stream rmqpb.MessagingService_TelemetryServer) error {
	return s.config.OnPanic.Try(func() error { return s.serveStream(stream) })
}

func (s service) serveStream(stream rmqpb.MessagingService_TelemetryServer) error {
	c, err := s.enter(stream.Context())
	if err != nil {
		return streamError(err)
	}
	defer s.exit(c)
	t := &telemetry{ctx: stream.Context(), checks: make(chan *rmqpb.TelemetryCommand)}
	if err := c.addStream(t); err != nil {
		return streamError(err)
	}
	defer c.removeStream(t)
	asked, ended := make(chan *rmqpb.Settings), make(chan error, 1)
	s.tasks.Go(func() { ended <- readSettings(stream, asked) })
	for err == nil {
		select {
		case settings := <-asked:
			if err := c.amend(t.ctx, settings); err != nil {
				return streamError(err)
			}
			err = stream.Send(&rmqpb.TelemetryCommand{Status: statusOf(nil), Command: &rmqpb.TelemetryCommand_Settings{Settings: settings}})
		case check := <-t.checks:
			err = stream.Send(check)
		case err = <-ended:
		case <-c.ctx.Done():
			err = status.Error(codes.Unavailable, "the gateway is stopping, or has not heard from the client for too long")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func readSettings(stream rmqpb.MessagingService_TelemetryServer, asked chan<- *rmqpb.Settings) error {
	for {
		command, err := stream.Recv()
		if err != nil {
			return err
		}
		if settings := command.GetSettings(); settings != nil {
			select {
			case asked <- settings:
			case <-stream.Context().Done():
			}
		}
	}
}

func streamError(err error) error {
	code := codes.Unavailable
	switch own := codeOf(err); {
	case own == rmqpb.Code_UNAUTHORIZED:
		code = codes.Unauthenticated
	case own == rmqpb.Code_TOO_MANY_REQUESTS:
		code = codes.ResourceExhausted
	case own < rmqpb.Code_UNAUTHORIZED:
		code = codes.InvalidArgument
	}
	return status.Error(code, text(err.Error()))
}

func (c *client) addStream(t *telemetry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) == maxStreamsPerClient {
		return refuse(rmqpb.Code_TOO_MANY_REQUESTS, "one client id can have %d Telemetry streams", maxStreamsPerClient)
	}
	c.streams = append(c.streams, t)
	return nil
}

func (c *client) removeStream(t *telemetry) {
	c.mu.Lock()
	c.streams = slices.DeleteFunc(c.streams, func(other *telemetry) bool { return other == t })
	c.mu.Unlock()
	c.refuseChecksIfCutOff()
}

func (c *client) streamCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.streams)
}

// amend turns a client's Settings into the answer. That replaces the client's values, even with zeros, so all are set.
func (c *client) amend(ctx context.Context, settings *rmqpb.Settings) error {
	settings.Metric = new(rmqpb.Metric)
	switch publishing, subscription := settings.GetPublishing(), settings.GetSubscription(); {
	case max(len(publishing.GetTopics()), len(subscription.GetSubscriptions())) > maxTopicsPerClient:
		return refuse(rmqpb.Code_BAD_REQUEST, "the Settings can list %d topics", maxTopicsPerClient)
	case publishing != nil:
		publishing.MaxBodySize, publishing.ValidateMessageType = int32(c.gateway.config.Broker().MaxMessageSize), true
		settings.BackoffPolicy = &rmqpb.RetryPolicy{MaxAttempts: 3, Strategy: exponential(10*time.Millisecond, time.Second, 2)}
		for _, topic := range publishing.Topics {
			c.acceptChecks(topic)
		}
		return nil
	case subscription != nil:
		config, err := c.join(ctx, settings)
		subscription.Fifo, subscription.ReceiveBatchSize = &config.Ordered, proto.Int32(transport.MaxPop)
		subscription.LongPollingTimeout, settings.BackoffPolicy = durationpb.New(pushWait), c.gateway.retryPolicy(&config)
		return err
	}
	return refuse(rmqpb.Code_BAD_REQUEST, "the Settings have neither publishing nor a subscription")
}

// join leaves it to the receives to report a bad subscription or a missing right. Some clients wait for ever for their Settings.
func (c *client) join(ctx context.Context, settings *rmqpb.Settings) (protocol.GroupConfig, error) {
	subscription := settings.GetSubscription()
	g, err := c.group(subscription.Group)
	if err != nil {
		return protocol.GroupConfig{}, err
	}
	var subs []transport.Subscription
	var topics []string
	for _, entry := range subscription.Subscriptions {
		if sub, err := g.subscription(entry.Topic, entry.Expression); err == nil {
			subs, topics = append(subs, sub), append(topics, sub.Topic.Name)
		}
	}
	config, err := g.configFor(ctx, topics...)
	if errors.Is(err, rocketmq.ErrPermissionDenied) { // It keeps its own values, or it would blame the group's.
		config.Ordered, config.MaxRetries = subscription.GetFifo(), max(config.MaxRetries, settings.BackoffPolicy.GetMaxAttempts()-1)
		err = nil
	} else {
		g.subscribe(true, subs...)
	}
	if err == nil {
		g.toldOrdered.Store(config.Ordered)
	}
	return config, err
}

// retryPolicy gives a push consumer the group's delays, or else the broker's delay levels.
func (g *Gateway) retryPolicy(config *protocol.GroupConfig) *rmqpb.RetryPolicy {
	policy := &rmqpb.RetryPolicy{MaxAttempts: min(max(config.MaxRetries, 0), math.MaxInt32-1) + 1}
	own, delays := config.RetryPolicy, g.config.Broker().DelayLevels
	switch {
	case own == nil:
	case own.Type == "EXPONENTIAL":
		policy.Strategy = exponential(5*time.Second, 2*time.Hour, 2)
		if e := own.Exponential; e != nil {
			policy.Strategy = exponential(time.Duration(e.Initial)*time.Millisecond, time.Duration(e.Max)*time.Millisecond, float32(e.Multiplier))
		}
		return policy
	case own.Customized != nil && len(own.Customized.Millis) > 0:
		delays = nil
		for _, millis := range own.Customized.Millis {
			delays = append(delays, time.Duration(millis)*time.Millisecond)
		}
	}
	listed := new(rmqpb.CustomizedBackoff)
	for _, delay := range delays {
		listed.Next = append(listed.Next, durationpb.New(delay))
	}
	policy.Strategy = &rmqpb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: listed}
	return policy
}

func exponential(initial, limit time.Duration, multiplier float32) *rmqpb.RetryPolicy_ExponentialBackoff {
	return &rmqpb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &rmqpb.ExponentialBackoff{
		Initial: durationpb.New(initial), Max: durationpb.New(limit), Multiplier: multiplier,
	}}
}
