// Package namesrv is the NameServer: brokers register their topics with it, and
// clients ask it for routes. NameServers share nothing, and keep routes in memory only.
package namesrv

import (
	"cmp"
	"context"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// Config holds a NameServer's settings. The zero value is usable.
type Config struct {
	Server listener.Config
	// KVFile keeps the key-value table across restarts. Default: it lives in memory.
	KVFile string
	// BrokerTimeout drops a silent broker that declared no timeout of its own. Default 120 s.
	BrokerTimeout time.Duration
	// ScanInterval is the time between looks for silent brokers. Default 1 s.
	ScanInterval time.Duration
}

// NameServer is a running NameServer.
type NameServer struct {
	cfg    Config
	log    logrus.FieldLogger
	addr   net.Addr
	server *listener.Server
	routes *routeTable
	kv     *kvTable
	// orderTopics puts the ORDER_TOPIC_CONFIG entries into routes. Unlike Apache's, it starts true.
	orderTopics atomic.Bool

	stopScan context.CancelFunc
	scanning sync.WaitGroup
}

// Start serves ln until Close. It owns ln from here on, even if it fails.
func Start(ln net.Listener, cfg Config) (*NameServer, error) {
	cfg.BrokerTimeout = cmp.Or(cfg.BrokerTimeout, 120*time.Second)
	cfg.ScanInterval = cmp.Or(cfg.ScanInterval, time.Second)
	if cfg.Server.Log == nil {
		cfg.Server.Log = listener.Silent()
	}
	n := &NameServer{cfg: cfg, log: cfg.Server.Log, addr: ln.Addr(), routes: newRouteTable(cfg.Server.Log)}
	n.orderTopics.Store(true)
	var err error
	if n.kv, err = openKV(cfg.KVFile); err != nil {
		ln.Close()
		return nil, err
	}
	n.server, err = listener.Start(ln, func(c *listener.Conn) listener.Session { return &session{NameServer: n, conn: c} }, cfg.Server)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n.stopScan = cancel
	n.scanning.Go(func() { n.scan(ctx) })
	return n, nil
}

// Addr returns the address that the NameServer listens on.
func (n *NameServer) Addr() net.Addr { return n.addr }

// Conns returns the open connections.
func (n *NameServer) Conns() []*listener.Conn { return n.server.Conns() }

// Close stops the NameServer and waits for its goroutines.
func (n *NameServer) Close() {
	n.stopScan()
	n.scanning.Wait()
	n.server.Close()
}

func (n *NameServer) scan(ctx context.Context) {
	ticker := time.NewTicker(n.cfg.ScanInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			syncx.PanicHandler(n.cfg.Server.ReportPanic).Run(func() {
				n.routes.drop("it fell silent", func(m *member) bool { return now.Sub(m.seen) > m.timeout })
			})
		case <-ctx.Done():
			return
		}
	}
}
