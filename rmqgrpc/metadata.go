package rmqgrpc

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// clientVersion is the release of Apache's gRPC clients whose protocol this one speaks. Proxies choose some status codes by it.
const clientVersion = "5.1.0"

var errNoCredentials = errors.New("get credentials")

// signed adds the metadata that every call carries.
func (t *grpcTransport) signed(ctx context.Context, clientID string) (context.Context, error) {
	now := time.Now().UTC().Format("20060102T150405Z")
	pairs := append(make([]string, 0, 18),
		"x-mq-client-id", clientID, "x-mq-language", "GO", "x-mq-protocol", "v2", "x-mq-client-version", clientVersion,
		"x-mq-request-id", t.requestPrefix+strconv.FormatUint(t.requests.Inc(), 36), "x-mq-date-time", now)
	if t.config.NamespaceV2 != "" {
		pairs = append(pairs, "x-mq-namespace", t.config.NamespaceV2)
	}
	if t.config.Credentials != nil {
		keys, err := t.config.Credentials(ctx)
		if err != nil {
			return nil, &transport.Error{Err: fmt.Errorf("%w: %w", errNoCredentials, err), Failure: transport.Busy}
		}
		if keys.AccessKey != "" {
			mac := hmac.New(sha1.New, []byte(keys.SecretKey))
			mac.Write([]byte(now))
			pairs = append(pairs, "authorization", fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", keys.AccessKey, mac.Sum(nil)))
		}
		if keys.AccessKey != "" && keys.SecurityToken != "" {
			pairs = append(pairs, "x-mq-session-token", keys.SecurityToken)
		}
	}
	extra, _ := ctx.Value(extraMetadata{}).([]string)
	pairs = append(pairs, extra...)
	// A caller's own gRPC metadata, which may hold its credentials for another service, must not reach the proxy.
	return metadata.AppendToOutgoingContext(metadata.NewOutgoingContext(ctx, nil), pairs...), nil
}

type extraMetadata struct{}

// withMetadata has calls under the context carry these keys and values too.
func withMetadata(ctx context.Context, pairs ...string) context.Context {
	return context.WithValue(ctx, extraMetadata{}, pairs)
}
