package devserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// WithReplicas runs the broker as a replica group of n brokers, which must be 3, or alone if n is 1, the default.
// The first listens where the broker would and the others on the next ports, or each on a free one. Their data is in
// n0, n1 and n2 under the data directory.
func WithReplicas(n int) Option {
	return option(func(s *settings) error {
		if !s.withBroker {
			return errors.New("WithReplicas does not fit a NameServer that runs alone")
		}
		if n != 1 && n != replica.Size {
			return fmt.Errorf("a broker runs alone or as %d replicas, not as %d", replica.Size, n)
		}
		s.group = n > 1
		return nil
	})
}

// Replicas returns the addresses of the brokers that [WithReplicas] started, or nil.
func (s *Server) Replicas() (addrs []string) {
	if len(s.brokers) > 1 {
		for _, b := range s.brokers {
			addrs = append(addrs, b.Addr())
		}
	}
	return addrs
}

// launchGroup returns once the NameServers list the master.
func (s *Server) launchGroup(ctx context.Context, set *settings, env broker.Environment) error {
	if set.config.Replicated || set.config.AdvertisedPort != 0 {
		return errors.New("a group in one process chooses its own ports: leave out enableDLegerCommitLog and advertisedPort")
	}
	var listeners []net.Listener
	var addrs []string
	defer func() {
		for _, ln := range listeners[len(s.brokers):] {
			ln.Close()
		}
	}()
	for range replica.Size {
		ln, err := listener.Listen("127.0.0.1:0")
		if err != nil {
			return err
		}
		listeners, addrs = append(listeners, ln), append(addrs, ln.Addr().String())
	}
	secret := rand.Text()
	for i, ln := range listeners {
		own, name := *set, replica.PeerName(i)
		own.config.JoinGroup(i, addrs, secret)
		own.config.StoreDirs, own.config.CommitLogDirs = within(set.config.StoreDirs, name), within(set.config.CommitLogDirs, name)
		if own.config.ListenPort != 0 {
			own.config.ListenPort += i
		}
		env.ReplicaListener, env.Server.Log = ln, set.log.WithField("replica", name)
		if err := s.startBroker(ctx, &own, env); err != nil {
			return fmt.Errorf("replica %s: %w", name, err)
		}
	}
	return s.awaitMaster(ctx)
}

func within(dirs []string, name string) (inner []string) {
	for _, dir := range dirs {
		inner = append(inner, filepath.Join(dir, name))
	}
	return inner
}

func (s *Server) awaitMaster(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the replicas have elected no master in a minute"))
	defer cancel()
	for {
		if master := s.master(); master != nil {
			return master.Announce(ctx)
		}
		if syncx.Sleep(ctx, 5*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
}

func (s *Server) master() *broker.Broker {
	for _, b := range s.brokers {
		if _, master := b.Role(); master {
			return b
		}
	}
	return nil
}

// leading returns the master, or the first broker while there is none.
func (s *Server) leading() *broker.Broker { return cmp.Or(s.master(), s.brokers[0]) }

// closeBrokers stops the master first, while it has a majority with which to store its last offsets.
func (s *Server) closeBrokers() (err error) {
	if len(s.brokers) == 0 {
		return nil
	}
	first := s.leading()
	err = first.Close()
	for _, b := range slices.DeleteFunc(slices.Clone(s.brokers), func(b *broker.Broker) bool { return b == first }) {
		err = errors.Join(err, b.Close())
	}
	return err
}
