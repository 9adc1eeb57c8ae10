package devserver

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/config"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// reloader keeps accounts and certificates up to date with their files.
type reloader struct {
	running sync.WaitGroup
	stops   []context.CancelFunc
	// certificates holds nil without TLS.
	certificates atomic.Pointer[tls.Config]
}

func (r *reloader) watch(set *settings, what string, load func() error, paths ...string) error {
	w, err := config.NewWatch(func() error { return syncx.GuardFallible(load) }, paths...)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	r.stops = append(r.stops, stop)
	r.running.Go(func() { w.Run(ctx, set.log, what) })
	return nil
}

func (r *reloader) close() {
	for _, stop := range r.stops {
		stop()
	}
	r.running.Wait()
}

// serverTLS returns nil if TLS is off. Each handshake gets the newest certificate and authorities.
func (r *reloader) serverTLS(set *settings) (*tls.Config, error) {
	cfg := set.config
	if first, err := config.TLS(&cfg); first == nil {
		return nil, err
	}
	err := r.watch(set, "certificates", func() error {
		loaded, err := config.TLS(&cfg)
		if err == nil {
			// A resumed session would spare a client the check against the authorities of today.
			loaded.SessionTicketsDisabled = loaded.ClientAuth != tls.NoClientCert
			r.certificates.Store(loaded)
		}
		return err
	}, cfg.TLSCertFile, cfg.TLSKeyFile, cfg.TLSTrustFile)
	if err != nil {
		return nil, err
	}
	server := r.certificates.Load().Clone()
	server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return r.certificates.Load(), nil }
	return server, nil
}

// accounts returns nil if access control is off.
func (r *reloader) accounts(set *settings) (*acl.Policy, error) {
	if !set.config.ACLEnable {
		return nil, nil
	}
	if set.aclFile == "" {
		return nil, errors.New("aclEnable=true needs accounts: use WithACLFile or WithConfigFile")
	}
	policy := new(acl.Policy)
	return policy, r.watch(set, "accounts", func() error {
		loaded, err := acl.Load(set.aclFile)
		if err != nil {
			return err
		}
		if loaded.TrustsAddresses() {
			set.log.Warnf("%s lets some addresses in without a secret key", set.aclFile)
		}
		policy.Replace(loaded)
		return nil
	}, set.aclFile)
}
