package gateway

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb"
)

// A client is forgotten after so long without a call. Apache's clients send a heartbeat every 10 s.
const (
	silenceWithStream = 2 * time.Minute
	silence           = 30 * time.Second
)

// clientKey holds the account, so that nobody can act as another client by taking its id.
// A client whose secret has changed is a new one.
type clientKey struct{ id, accessKey, secretKey string }

// serve runs a call for the client that made it.
func (g *Gateway) serve(ctx context.Context, call func(*client) error) *rmqpb.Status {
	return statusOf(g.config.OnPanic.Try(func() error {
		c, err := g.enter(ctx)
		if err != nil {
			return err
		}
		defer g.exit(c)
		return call(c)
	}))
}

// enter returns the caller, which is not forgotten for its silence until exit.
func (g *Gateway) enter(ctx context.Context) (*client, error) {
	keys, err := g.authenticate(ctx)
	if err != nil {
		return nil, err
	}
	key := clientKey{header(ctx, "x-mq-client-id"), keys.AccessKey, keys.SecretKey}
	if strings.TrimSpace(key.id) == "" || len(key.id) > maxClientIDLength {
		return nil, refuse(rmqpb.Code_CLIENT_ID_REQUIRED, "x-mq-client-id has %d bytes; it must have 1 to %d", len(key.id), maxClientIDLength)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.clients[key]
	if c == nil {
		if len(g.clients) == maxClients {
			return nil, refuse(rmqpb.Code_TOO_MANY_REQUESTS, "the gateway has its limit of %d clients", maxClients)
		}
		if err := g.config.Sockets.Take(socketsPerClient); err != nil {
			return nil, refuse(rmqpb.Code_TOO_MANY_REQUESTS, "%v", err)
		}
		if c, err = g.newClient(key, keys); err != nil {
			g.config.Sockets.Release(socketsPerClient)
			return nil, err
		}
		g.clients[key] = c
	}
	c.calls++
	c.heardAt = time.Now()
	return c, nil
}

func (g *Gateway) exit(c *client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.calls--
	if c.heardAt = time.Now(); c.calls == 0 && c.terminated.Load() {
		g.drop(c)
	}
}

func header(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// authenticate returns the keys with which to act for the caller. Its header reads
// "MQv2-HMAC-SHA1 Credential=KEY/REGION/SERVICE, SignedHeaders=x-mq-date-time, Signature=HEX".
func (g *Gateway) authenticate(ctx context.Context) (keys rocketmq.Credentials, _ error) {
	if g.config.ACL == nil {
		return keys, nil
	}
	var signature string
	_, fields, _ := strings.Cut(header(ctx, "authorization"), " ")
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			keys.AccessKey, _, _ = strings.Cut(value, "/")
		case "Signature":
			signature = value
		}
	}
	if keys.AccessKey == "" {
		return keys, refuse(rmqpb.Code_UNAUTHORIZED, "access denied: this server needs an access key and a secret key, and the call has none")
	}
	secretKey, signed := g.config.ACL.SecretOf(keys.AccessKey, header(ctx, "x-mq-date-time"), signature)
	if !signed {
		return keys, refuse(rmqpb.Code_UNAUTHORIZED, "access denied: the access key is unknown or the secret key is wrong")
	}
	keys.SecretKey, keys.SecurityToken = secretKey, acl.RelayToken
	return keys, nil
}

func (g *Gateway) forgetSilentClients() {
	for syncx.Sleep(g.ctx, 5*time.Second) == nil {
		g.forget(func(c *client) bool {
			streams, limit := c.streamCount(), silence
			if streams > 0 {
				limit = silenceWithStream
			}
			return c.calls <= streams && time.Since(c.heardAt) > limit
		})
	}
}

func (g *Gateway) forget(gone func(*client) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, c := range g.clients {
		if gone(c) {
			g.drop(c)
		}
	}
}

// drop needs g.mu.
func (g *Gateway) drop(c *client) {
	if g.clients[c.key] == c {
		delete(g.clients, c.key)
		g.tasks.Go(g.config.OnPanic.Wrap(c.close))
	}
}

// Heartbeat needs no Settings, so a client that outlives a restart goes on.
func (s service) Heartbeat(ctx context.Context, _ *rmqpb.HeartbeatRequest) (*rmqpb.HeartbeatResponse, error) {
	return &rmqpb.HeartbeatResponse{Status: s.serve(ctx, func(*client) error { return nil })}, nil
}

// NotifyClientTermination ends the client's receives and takes it out of its group. It keeps its leases until its last
// call has ended, since its handlers may still be running.
func (s service) NotifyClientTermination(ctx context.Context, _ *rmqpb.NotifyClientTerminationRequest) (*rmqpb.NotifyClientTerminationResponse, error) {
	return &rmqpb.NotifyClientTerminationResponse{Status: s.serve(ctx, func(c *client) error {
		c.terminated.Store(true)
		c.leaveGroups(ctx)
		return nil
	})}, nil
}
