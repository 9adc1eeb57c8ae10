package interop

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// A JVM costs seconds, so the clusters and peers that tests share start on first use and end with the run.
var shared struct {
	dir     string
	starts  sync.Map // of name to a function made by sync.OnceValues
	closers sync.Map // with io.Closer keys
}

// startTimeout allows for Maven's first download.
const startTimeout = 5 * time.Minute

func TestMain(m *testing.M) {
	var err error
	shared.dir, err = os.MkdirTemp("", "interop-")
	// The tests mostly wait, so by default more run at once than there are cores.
	if err := errors.Join(err, flag.Set("test.parallel", "8")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(shared.dir)
	m.Run()
	for closer := range shared.closers.Range {
		closer.(io.Closer).Close()
	}
}

// once returns the shared value of that name, and makes it if this is its first use.
func once[T any](t *testing.T, name string, start func(context.Context) (T, error)) T {
	t.Helper()
	get, _ := shared.starts.LoadOrStore(name, sync.OnceValues(func() (T, error) {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		value, err := start(ctx)
		if closer, ok := any(value).(io.Closer); ok && err == nil {
			shared.closers.Store(closer, nil)
		}
		return value, err
	}))
	value, err := get.(func() (T, error))()
	require.NoError(t, err)
	return value
}

// certs are the certificates that the Java peers trust and present.
func certs(t *testing.T) *testcert.Set {
	return once(t, "certs", func(context.Context) (*testcert.Set, error) { return testcert.New(shared.dir) })
}

func java(t *testing.T, v apache.Version) *peer.Peer {
	set := certs(t)
	return once(t, "java-"+string(v), func(ctx context.Context) (*peer.Peer, error) { return peer.StartJava(ctx, v, set) })
}

// clientGo has a peer for TLS and one for plain text, because in that client it is a global setting.
func clientGo(t *testing.T, tls bool) *peer.Peer {
	return once(t, fmt.Sprint("client-go, TLS ", tls), peer.StartClientGo)
}

func kindOf(v apache.Version) testbed.Kind { return testbed.Kind("apache-" + v) }

// apacheBed returns the shared cluster of a version. One that the environment names saves starting it.
func apacheBed(t *testing.T, v apache.Version) *testbed.Bed {
	if testbed.Kind(os.Getenv("RMQ_TEST_BROKER")) == kindOf(v) {
		return testbed.Get(t)
	}
	cluster := once(t, string(kindOf(v)), func(ctx context.Context) (*apache.Cluster, error) {
		return apache.Start(ctx, apache.Config{Version: v})
	})
	return testbed.At(cluster.NameServer(), kindOf(v))
}

// grpcBed is apacheBed for 5.x, with a shared proxy in front.
func grpcBed(t *testing.T) *testbed.Bed {
	bed := apacheBed(t, apache.V5)
	if bed.GRPC == "" {
		bed.GRPC = sharedProxy(t, bed).GRPCAddr
	}
	return bed
}

func sharedProxy(t *testing.T, bed *testbed.Bed) *apache.Server {
	return once(t, "proxy", func(ctx context.Context) (*apache.Cluster, error) {
		return apache.Start(ctx, apache.Config{Version: apache.V5, Join: bed.NameServer, NoBrokers: true, Proxies: 1})
	}).Proxies[0]
}

// startApache starts a cluster for t alone.
func startApache(t *testing.T, config apache.Config) *apache.Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	cluster, err := apache.Start(ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Close()) })
	requireLoopbackOnly(t, cluster)
	return cluster
}

// eachVersion runs test in parallel for each Apache release.
func eachVersion(t *testing.T, test func(t *testing.T, v apache.Version)) {
	for _, v := range apache.Versions() {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// connection is how a peer reaches bed, as its administrator.
func connection(bed *testbed.Bed) peer.Connection {
	return peer.Connection{NameServer: bed.NameServer, AccessKey: bed.AccessKey, SecretKey: bed.SecretKey, TLS: bed.TLS != nil}
}

// mqadmin runs a command of that release's mqadmin on bed and returns its output. Many commands print a
// failure without throwing it, so assert on the output.
func mqadmin(t *testing.T, v apache.Version, bed *testbed.Bed, args ...string) string {
	t.Helper()
	out, err := java(t, v).MQAdmin(bed.Context(t), connection(bed), args...)
	require.NoError(t, err, "mqadmin %v printed:\n%s", args, out)
	return out
}
