package rmqtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/clock"
	"github.com/rocketmqgo/rocketmq-go/internal/server/gateway"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Shared is a cluster that outlives single tests. See [StartShared].
type Shared struct {
	settings
	network   network
	dir       string
	serverLog logrus.FieldLogger
	certs     *testcert.Set
	policy    *acl.Policy
	clock     clock.Adjustable
	faults    faultTable
	panics    panicReport
	// control carries the cluster's own requests, which no fault touches.
	control *remoting.Pool

	nameServerNodes []*node

	mu          sync.Mutex
	brokerNodes []*node
	releases    []func()         // of the gateway's port, and of those that replicas use among themselves
	gateway     *gateway.Gateway // nil until a test asks for it
	closed      bool
}

func launch(options []Option, log io.Writer) (*Shared, error) {
	settings, err := newSettings(options)
	if err != nil {
		return nil, err
	}
	s := &Shared{settings: settings, network: newNetwork()}
	s.serverLog = s.logTo(log)
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Shared) start() (err error) {
	if s.dir, err = os.MkdirTemp("", "rmqtest-"); err != nil {
		return err
	}
	if s.tls {
		if s.certs, err = testcert.New(s.dir); err != nil {
			return err
		}
	}
	if s.accounts != nil {
		if s.policy, err = acl.New(s.accounts...); err != nil {
			return err
		}
	}
	s.control = remoting.NewPool(remoting.Config{TLS: s.clientTLS(), Dial: s.faults.dialer(s.network, &caller{immune: true})})
	for i := range s.nameServers {
		n, err := s.newNode(fmt.Sprintf("namesrv-%d", i), nil, s.runNameServer)
		if err != nil {
			return err
		}
		s.nameServerNodes = append(s.nameServerNodes, n)
	}
	for range s.brokers {
		if _, err := s.addBroker(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Shared) addBroker() (*node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := len(s.groups(s.brokerNodes))
	name := fmt.Sprintf("broker-%c", 'a'+count)
	if count > 'z'-'a' {
		name = fmt.Sprintf("broker-z%d", count)
	}
	start := s.startLone
	if s.replicated {
		start = s.startGroup
	}
	n, err := start(name)
	if err != nil {
		return nil, err
	}
	for _, t := range s.topics {
		if err := s.createTopicOn(n, t); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (s *Shared) startLone(name string) (*node, error) {
	n, err := s.newNode(name, nil, s.runBroker)
	if err == nil {
		s.brokerNodes = append(s.brokerNodes, n)
	}
	return n, err
}

func (s *Shared) allBrokers() []*node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.brokerNodes)
}

func running(nodes []*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.isRunning() })
}

// NameServer returns the NameServers' addresses, separated by ";", for any RocketMQ client.
func (s *Shared) NameServer() string { return strings.Join(s.nameServerAddrs(), ";") }

func (s *Shared) nameServerAddrs() (addrs []string) {
	for _, n := range s.nameServerNodes {
		addrs = append(addrs, n.addr)
	}
	return addrs
}

// Close stops the cluster, waits for its goroutines and removes its data.
func (s *Shared) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	if s.gateway != nil {
		s.gateway.Close()
	}
	if s.control != nil {
		s.control.Close()
	}
	for _, n := range slices.Concat(s.brokerNodes, s.nameServerNodes) {
		n.discard()
	}
	for _, release := range s.releases {
		release()
	}
	return errors.Join(s.panics.rest(), os.RemoveAll(s.dir))
}

func (s *Shared) logTo(out io.Writer) logrus.FieldLogger {
	if s.log != nil {
		return s.log
	}
	log := logrus.New()
	log.SetOutput(out)
	log.SetLevel(logrus.WarnLevel)
	log.SetFormatter(&logrus.TextFormatter{TimestampFormat: "15:04:05.000"})
	return log
}

func (s *Shared) clientTLS() *tls.Config {
	if s.certs == nil {
		return nil
	}
	return s.certs.Client()
}

func (s *Shared) clientOptions(who *caller, log logrus.FieldLogger) []rocketmq.Option {
	options := []rocketmq.Option{rocketmq.WithLogger(log), rocketmq.WithDialer(s.faults.dialer(s.network, who))}
	if s.certs != nil {
		options = append(options, rocketmq.WithTLS(s.clientTLS()))
	}
	if s.accounts != nil {
		options = append(options, rocketmq.WithCredentials(s.accounts[0].AccessKey, s.accounts[0].SecretKey))
	}
	return options
}

func (s *Shared) deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), s.startLimit())
}

// startLimit ignores a short WithWaitTimeout, which is for conditions and not for starting a server on a busy machine.
func (s *Shared) startLimit() time.Duration { return max(s.patience, time.Minute) }
