package devserver

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/logging"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/config"
)

// Option configures the servers. Options apply in order, so a setting given
// before [WithConfigFile] is a default and one given after it wins.
type Option interface {
	apply(*settings) error
}

type option func(*settings) error

func (o option) apply(s *settings) error { return o(s) }

type settings struct {
	withNameServer, withBroker, group bool
	// config holds the listening address of the broker, or of a NameServer that runs alone.
	config           broker.Config
	origins          broker.Origins
	nameServerListen string
	aclFile          string
	log              logrus.FieldLogger
	warnings         []string
}

func newSettings(withNameServer, withBroker bool, options []Option) (*settings, error) {
	s := &settings{
		withNameServer: withNameServer, withBroker: withBroker,
		config: broker.DefaultConfig(), nameServerListen: "127.0.0.1:0",
	}
	s.config.ListenPort = 0
	var errs []error
	for _, o := range options {
		errs = append(errs, o.apply(s))
	}
	if s.log == nil {
		s.log = logging.Default()
	}
	if withNameServer && withBroker && len(s.config.NameServers) > 0 {
		s.warnings = append(s.warnings, "namesrvAddr is ignored: the broker registers with the NameServer beside it")
	}
	for _, warning := range s.warnings {
		s.log.Warn(warning)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return s, s.config.Validate()
}

func (s *settings) listenAddr() string {
	return net.JoinHostPort(s.config.BindAddress, strconv.Itoa(s.config.ListenPort))
}

func (s *settings) setListenAddr(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if err == nil {
		s.config.BindAddress = host
		err = s.config.Set("listenPort", port)
	}
	if err != nil {
		return fmt.Errorf("cannot listen on %q: write host:port, such as 127.0.0.1:10911", addr)
	}
	return nil
}

// WithNameServerListen sets the NameServer's "host:port". The default is a free port on 127.0.0.1.
func WithNameServerListen(addr string) Option {
	return option(func(s *settings) error {
		if !s.withNameServer {
			return errors.New("WithNameServerListen does not fit a broker that runs alone: name its NameServers in the setting namesrvAddr")
		}
		if !s.withBroker {
			return s.setListenAddr(addr)
		}
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return fmt.Errorf("cannot listen on %q: write host:port, such as 127.0.0.1:9876", addr)
		}
		s.nameServerListen = addr
		return nil
	})
}

// WithBrokerListen sets the broker's "host:port". The default is a free port on 127.0.0.1.
func WithBrokerListen(addr string) Option {
	return option(func(s *settings) error {
		if !s.withBroker {
			return errors.New("WithBrokerListen does not fit a NameServer that runs alone")
		}
		return s.setListenAddr(addr)
	})
}

// WithDataDir keeps the data in dir, which is created if need be. The default
// is a temporary directory, which [Server.Close] removes.
func WithDataDir(dir string) Option {
	return option(func(s *settings) error {
		if dir == "" {
			return errors.New("the name of the data directory is empty")
		}
		s.config.StoreDirs = []string{dir}
		return nil
	})
}

// WithSyncFlush acknowledges a send only once it is on disk. By default the operating
// system has it, so it survives the death of the process but not of the machine.
func WithSyncFlush() Option { return WithSetting("flushDiskType", string(broker.SyncFlush)) }

// WithSetting sets one key of Apache's broker.conf. An unknown key is an error.
// It ends any change that an administrator made to that key in an earlier run.
// docs/broker.md lists the keys and their defaults.
func WithSetting(key, value string) Option {
	return option(func(s *settings) error {
		if err := s.config.Set(key, value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		s.origins.Given = append(s.origins.Given, broker.CanonicalKey(key))
		return nil
	})
}

// WithConfigFile reads a file in the format of Apache's broker.conf, and logs a warning for each
// key that it ignores. With aclEnable=true the accounts come from plain_acl.yml in the same
// directory. By default no file is read.
func WithConfigFile(path string) Option {
	return option(func(s *settings) error {
		report, err := config.Load(path, &s.config)
		s.warnings, s.origins.InFile = append(s.warnings, report.Warnings...), append(s.origins.InFile, report.Keys...)
		s.aclFile = cmp.Or(s.aclFile, filepath.Join(filepath.Dir(path), acl.FileName))
		return err
	})
}

// WithACLFile makes the broker admit only the accounts in a file in the format
// of Apache's plain_acl.yml, and follow changes to it. By default it admits everyone.
func WithACLFile(path string) Option {
	return option(func(s *settings) error {
		if !s.withBroker {
			return errors.New("WithACLFile does not fit a NameServer, which has no access control")
		}
		s.config.ACLEnable, s.aclFile = true, path
		return nil
	})
}

// WithLogger sets where the servers log. By default warnings go to standard error.
func WithLogger(logger logrus.FieldLogger) Option {
	return option(func(s *settings) error {
		s.log = logger
		return nil
	})
}

// WithSlog is [WithLogger] for a [slog.Logger]. Nil means [slog.Default].
func WithSlog(logger *slog.Logger) Option { return WithLogger(logging.ToSlog(logger)) }
