package rocketmq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/bubble"
	"github.com/rocketmqgo/rocketmq-go/internal/logging"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Option changes how [NewClient] sets up a client.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

type settings struct {
	instance.Config
	logger logrus.FieldLogger
	hooks  []func(ClientInfo) (Hooks, error)
	tracer *tracer
	err    error
}

func defaultSettings() settings {
	return settings{Config: instance.Config{
		RequestTimeout:    3 * time.Second,
		RouteInterval:     30 * time.Second,
		HeartbeatInterval: 30 * time.Second,
	}}
}

func (s *settings) require(ok bool, problem string) {
	if !ok {
		s.err = errors.Join(s.err, errors.New(problem))
	}
}

func (s *settings) complete(nameServers string) (instance.Config, error) {
	hasList := strings.TrimSpace(nameServers) != ""
	s.require(!hasList || s.Resolve == nil, "give either NameServer addresses or WithResolver, not both")
	if s.Resolve == nil {
		s.err = errors.Join(s.err, s.useList(nameServers, hasList))
	}
	if s.Transport.Dial == nil && bubble.Inside() {
		s.err = errors.Join(s.err, bubble.ErrSocket)
	}
	if s.ClientID == "" {
		host, _ := os.Hostname()
		s.ClientID = fmt.Sprintf("%s@%d#%.13s", cmp.Or(host, "localhost"), os.Getpid(), uuid.NewString())
	}
	if s.logger == nil {
		s.logger = logging.Default()
	}
	s.Log = s.logger.WithField("client", s.ClientID)
	s.Transport.DialTimeout, s.Traced = s.RequestTimeout, s.tracer != nil
	return s.Config, s.err
}

func (s *settings) useList(text string, given bool) error {
	if !given {
		text = os.Getenv(nameServerVariable)
	}
	list, err := s.applyURL(text)
	if err != nil && !given {
		return fmt.Errorf("%s: %w", nameServerVariable, err)
	} else if err != nil {
		return err
	}
	if s.Resolve = StaticResolver(list); !given && list == text {
		s.Resolve = EnvResolver()
	}
	addresses, err := s.Resolve(context.Background())
	s.Namespace = cmp.Or(s.Namespace, instanceOf(addresses))
	return err
}

// Credentials identify a client to brokers that check access. On RocketMQ 5
// the keys are a user's name and password.
type Credentials struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// AccessKey names the account. If it is empty, requests are not signed.
	AccessKey string
	// SecretKey signs requests and is never sent.
	SecretKey string
	// SecurityToken goes with temporary keys, and is otherwise empty.
	SecurityToken string
}

// String leaves out the secrets.
func (c Credentials) String() string { return "credentials of " + c.AccessKey }

// GoString leaves out the secrets.
func (c Credentials) GoString() string { return c.String() }

// WithCredentials signs every request. The default is not to sign.
func WithCredentials(accessKey, secretKey string) Option {
	return option(func(s *settings) {
		s.require(accessKey != "" && secretKey != "", "WithCredentials needs both an access key and a secret key")
		s.Credentials = func(context.Context) (instance.Credentials, error) {
			return instance.Credentials{AccessKey: accessKey, SecretKey: secretKey}, nil
		}
	})
}

// WithCredentialsProvider signs every request with what provide returns at
// that moment, for keys that rotate or have a security token. It is called
// once per request, from many goroutines, so it should answer from memory.
// The default is not to sign.
func WithCredentialsProvider(provide func(context.Context) (Credentials, error)) Option {
	return option(func(s *settings) {
		s.require(provide != nil, "WithCredentialsProvider needs a function")
		s.Credentials = func(ctx context.Context) (instance.Credentials, error) {
			credentials, err := syncx.Guarded(func() (Credentials, error) { return provide(ctx) })
			return instance.Credentials{AccessKey: credentials.AccessKey, SecretKey: credentials.SecretKey, SecurityToken: credentials.SecurityToken}, err
		}
	})
}

// WithNamespace stores each topic and group X as "namespace%X", as Java's
// setNamespace does. The application sees only plain names. The default is that
// of the URL, or of an address that begins with MQ_INST_, or none.
func WithNamespace(namespace string) Option {
	return option(func(s *settings) {
		s.requireNamespace(namespace)
		s.Namespace = instance.Namespace(namespace)
	})
}

// WithNamespaceV2 names a namespace in each request, as Java's setNamespaceV2 does, for hosted
// services that ask for it. It renames nothing, and Apache's servers ignore it. The default is none.
func WithNamespaceV2(namespace string) Option {
	return option(func(s *settings) {
		s.requireNamespace(namespace)
		s.NamespaceV2 = namespace
	})
}

func (s *settings) requireNamespace(namespace string) {
	s.require(validNamespace(namespace), fmt.Sprintf("the namespace %q may hold only letters, digits and | _ -", namespace))
}

func validNamespace(namespace string) bool {
	return namespace == "" || protocol.CheckTopic(namespace) == nil && !strings.Contains(namespace, "%")
}

// WithTLS encrypts every connection. A nil config verifies servers against the
// system's roots; set Certificates for mutual TLS. The default is plain TCP.
func WithTLS(config *tls.Config) Option {
	return option(func(s *settings) { s.Transport.TLS = cmp.Or(config.Clone(), &tls.Config{}) })
}

// WithDialer opens connections with dial, such as through a proxy. TLS goes on
// top of what it returns. The default is a [net.Dialer].
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return option(func(s *settings) { s.Transport.Dial = dial })
}

// WithSocketBuffers sets the sizes of each TCP socket's buffers, in bytes. The
// default, 0, lets the system tune them.
func WithSocketBuffers(read, write int) Option {
	return option(func(s *settings) {
		s.require(read >= 0 && write >= 0, "WithSocketBuffers needs sizes of 0 or more")
		s.Transport.ReadBufferSize, s.Transport.WriteBufferSize = read, write
	})
}

// WithResolver finds the NameServers with resolve. The list given to
// [NewClient] must then be empty. The default is that list, or else [EnvResolver].
func WithResolver(resolve Resolver) Option {
	return option(func(s *settings) {
		s.require(resolve != nil, "WithResolver needs a function")
		s.Resolve = func(ctx context.Context) ([]string, error) {
			return syncx.Guarded(func() ([]string, error) { return resolve(ctx) })
		}
	})
}

// WithClientID sets the name by which brokers know the client, for allocators
// that go by it. Two members of a group with one id leave queues unread. The
// default is the host name, the process id and a random part.
func WithClientID(id string) Option {
	return option(func(s *settings) {
		s.require(id != "" && len(id) <= 255 && !protocol.HasSeparator(id), "WithClientID needs 1 to 255 bytes of text")
		s.ClientID = id
	})
}

// WithRequestTimeout bounds connecting, and each request other than a send or
// a pull. The default is 3 s.
func WithRequestTimeout(timeout time.Duration) Option {
	return option(func(s *settings) {
		s.require(timeout > 0, "WithRequestTimeout needs a positive duration")
		s.RequestTimeout = timeout
	})
}

// WithSilenceTimeout sets how long a server may leave even pings unanswered
// before its connection is replaced. The default is 8 s.
func WithSilenceTimeout(timeout time.Duration) Option {
	return option(func(s *settings) {
		s.require(timeout > 0, "WithSilenceTimeout needs a positive duration")
		s.Transport.SilenceTimeout = timeout
	})
}

// WithRouteInterval sets how often healthy routes are refreshed, and so how
// soon new queues and brokers are seen. After a failure they are refreshed at
// once, and those that consumers read every 2 s, even if the interval is
// longer. The default is 30 s.
func WithRouteInterval(interval time.Duration) Option {
	return option(func(s *settings) {
		s.require(interval > 0, "WithRouteInterval needs a positive duration")
		s.RouteInterval = interval
	})
}

// WithHeartbeatInterval sets the time between heartbeats. Brokers forget a
// client after 120 s without one. The default is 30 s.
func WithHeartbeatInterval(interval time.Duration) Option {
	return option(func(s *settings) {
		s.require(interval > 0 && interval < 2*time.Minute, "WithHeartbeatInterval needs a positive duration under 120 s")
		s.HeartbeatInterval = interval
	})
}

// WithLogger logs to a logrus logger or entry. The default is a logger of the
// client's own that writes warnings to standard error.
func WithLogger(logger logrus.FieldLogger) Option {
	return option(func(s *settings) { s.logger = logger })
}

// WithSlog is [WithLogger] for a [slog.Logger]. Nil means [slog.Default].
func WithSlog(logger *slog.Logger) Option { return WithLogger(logging.ToSlog(logger)) }

// WithHooks adds hooks. It can be given many times: Before hooks then run in
// that order, and After hooks in reverse. The default is none.
func WithHooks(hooks Hooks) Option {
	return WithHooksFor(func(ClientInfo) (Hooks, error) { return hooks, nil })
}

// WithHooksFor is [WithHooks] for hooks that depend on their client or can fail
// to be set up. [NewClient] calls build once, and returns its error.
func WithHooksFor(build func(ClientInfo) (Hooks, error)) Option {
	return option(func(s *settings) {
		s.require(build != nil, "WithHooksFor needs a function")
		s.hooks = append(s.hooks, build)
	})
}

// WithEventHandler is [WithHooks] with only [Hooks.OnEvent]. By default events are only logged.
func WithEventHandler(handle func(Event)) Option { return WithHooks(Hooks{OnEvent: handle}) }
