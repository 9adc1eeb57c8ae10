package rmqtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/logging"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
)

// Option configures a cluster.
type Option interface {
	apply(*settings) error
}

type option func(*settings) error

func (o option) apply(s *settings) error { return o(s) }

type settings struct {
	brokers, nameServers int
	topics               []topic
	config               broker.Config
	accounts             []acl.Account
	tls, replicated      bool
	patience             time.Duration
	log                  logrus.FieldLogger
}

type topic struct {
	name   string
	queues int
}

func newSettings(options []Option) (settings, error) {
	s := settings{brokers: 1, nameServers: 1, config: broker.DefaultConfig(), patience: 30 * time.Second}
	s.config.MinFreeDiskBytes = 1 << 20
	var errs []error
	for _, o := range options {
		errs = append(errs, o.apply(&s))
	}
	if s.config.ACLEnable && s.accounts == nil || s.config.TLSMode == "enforcing" && !s.tls {
		errs = append(errs, errors.New("use WithACL and WithTLS, not the settings for them"))
	}
	if s.config.Replicated {
		errs = append(errs, errors.New("use WithReplicas, not enableDLegerCommitLog"))
	}
	return s, errors.Join(errs...)
}

func atLeastOne(name string, n int) error {
	if n < 1 {
		return fmt.Errorf("%s needs 1 or more, not %d", name, n)
	}
	return nil
}

// WithBrokers starts n masters, named broker-a, broker-b and so on. The default is 1.
func WithBrokers(n int) Option {
	return option(func(s *settings) error {
		s.brokers = n
		return atLeastOne("WithBrokers", n)
	})
}

// WithNameServers starts n NameServers. The default is 1.
func WithNameServers(n int) Option {
	return option(func(s *settings) error {
		s.nameServers = n
		return atLeastOne("WithNameServers", n)
	})
}

// WithTopic creates a topic as [Cluster.CreateTopic] does. By default a topic is created by its first send.
func WithTopic(name string, queues int) Option {
	return option(func(s *settings) error {
		s.topics = append(s.topics, topic{name, queues})
		return atLeastOne("WithTopic", queues)
	})
}

// WithSyncFlush makes brokers acknowledge a send only once it is on disk. By default they do not wait.
func WithSyncFlush() Option { return WithSetting("flushDiskType", string(broker.SyncFlush)) }

// WithSetting sets a key of Apache's broker.conf on every broker. docs/broker.md lists the keys and
// their defaults. Names, addresses and directories are the cluster's to choose.
func WithSetting(key, value string) Option {
	return option(func(s *settings) error {
		if err := s.config.Set(key, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	})
}

// WithTLS makes every server demand TLS, with a certificate made for this cluster.
// See [Cluster.TLSConfig]. The default is no TLS.
func WithTLS() Option {
	return option(func(s *settings) error {
		s.tls = true
		return nil
	})
}

// Account is an identity for [WithACL]. It may use only what it lists, unless it is an admin.
type Account struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// AccessKey and SecretKey are for [rocketmq.WithCredentials].
	AccessKey, SecretKey string
	// Admin may do everything.
	Admin bool
	// Publish and Subscribe list topics. Groups lists consumer groups.
	Publish, Subscribe, Groups []string
}

// WithACL makes brokers refuse everyone but these accounts and the cluster's own admin, which
// [Cluster.Client] uses unless it is given other credentials. By default everyone is admitted.
func WithACL(accounts ...Account) Option {
	return option(func(s *settings) error {
		s.config.ACLEnable = true
		if s.accounts == nil {
			s.accounts = []acl.Account{{AccessKey: "rmqtest", SecretKey: rand.Text(), Admin: true}}
		}
		for _, a := range accounts {
			topics, groups := make(map[string]acl.Right), make(map[string]acl.Right)
			grant(topics, a.Publish, acl.Pub)
			grant(topics, a.Subscribe, acl.Sub)
			grant(groups, a.Groups, acl.Sub)
			s.accounts = append(s.accounts, acl.Account{AccessKey: a.AccessKey, SecretKey: a.SecretKey, Admin: a.Admin, Topics: topics, Groups: groups})
		}
		return nil
	})
}

func grant(rights map[string]acl.Right, names []string, right acl.Right) {
	for _, name := range names {
		rights[name] |= right
	}
}

// WithWaitTimeout sets how long the methods that wait do so before they fail the test. The default is 30 s.
func WithWaitTimeout(timeout time.Duration) Option {
	return option(func(s *settings) error {
		if s.patience = timeout; timeout <= 0 {
			return errors.New("WithWaitTimeout needs a time above zero")
		}
		return nil
	})
}

// WithLogger sets where the servers and the clients of [Cluster.Client] log. By default
// warnings go to the test's log, and those of [Shared] servers to standard error.
func WithLogger(logger logrus.FieldLogger) Option {
	return option(func(s *settings) error {
		s.log = logger
		return nil
	})
}

// WithSlog is [WithLogger] for a [slog.Logger]. Nil means [slog.Default].
func WithSlog(logger *slog.Logger) Option { return WithLogger(logging.ToSlog(logger)) }
