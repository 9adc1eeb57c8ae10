package listener_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) // importing gnet starts two goroutines
}

// The request codes of the test service.
const (
	echo int32 = iota + 1
	echoAtEndOfBatch
	megabyte
	panicNow
	panicLater
	waitForStop
	askBack
	lend
)

type service struct {
	*listener.Server
	log              *logtest.Hook
	clientTLS        *tls.Config
	handled, batches atomic.Int64
	opened, closed   atomic.Int64
	givenBack        atomic.Int64
}

type session struct {
	*service
	deferred []listener.Request
	body     []byte
}

func (s *session) Handle(req *listener.Request) {
	s.handled.Inc()
	switch req.Code {
	case echo:
		req.Reply(&remoting.Command{Body: req.Body})
	case echoAtEndOfBatch:
		s.deferred = append(s.deferred, *req)
	case megabyte:
		if s.body == nil {
			s.body = make([]byte, 1<<20)
		}
		req.Reply(&remoting.Command{Body: s.body})
	case lend:
		body := bytes.Clone(req.Body)
		req.Lend(&remoting.Command{Body: body}, func() {
			clear(body)
			s.givenBack.Inc()
		})
	case panicNow:
		panic("now")
	case panicLater:
		req.Go(func(context.Context, *listener.Request) { panic("later") })
	case waitForStop:
		req.Go(func(ctx context.Context, req *listener.Request) {
			<-ctx.Done()
			req.Reply(&remoting.Command{Body: req.Body})
		})
	case askBack:
		req.Go(func(ctx context.Context, req *listener.Request) {
			if answer, err := req.Conn().Call(ctx, &req.Command); err == nil {
				req.Reply(answer)
			}
		})
	}
}

func (s *session) EndBatch() {
	s.batches.Inc()
	for _, req := range s.deferred {
		req.Reply(&remoting.Command{Body: req.Body})
	}
	s.deferred = s.deferred[:0]
}

func (s *session) Closed() { s.closed.Inc() }

func start(t testing.TB, cfg listener.Config) *service {
	ln, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	s := new(service)
	cfg.Log, s.log = logtest.NewNullLogger()
	s.Server, err = listener.Start(ln, func(*listener.Conn) listener.Session {
		s.opened.Inc()
		return &session{service: s}
	}, cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Close()
		require.Equal(t, s.opened.Load(), s.closed.Load())
	})
	return s
}

// onBothTransports runs test on the event loop and on TLS.
func onBothTransports(t *testing.T, cfg listener.Config, test func(*testing.T, *service)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) {
		t.Parallel()
		test(t, start(t, cfg))
	})
	t.Run("TLS", func(t *testing.T) {
		t.Parallel()
		certs, secured := newCerts(t), cfg
		secured.TLS = certs.Server()
		s := start(t, secured)
		s.clientTLS = certs.Client()
		test(t, s)
	})
}

func newCerts(t *testing.T) *testcert.Set {
	certs, err := testcert.New(t.TempDir())
	require.NoError(t, err)
	return certs
}

func (s *service) requireLogged(t *testing.T, text string) {
	require.Eventually(t, func() bool {
		for _, entry := range s.log.AllEntries() {
			if line, _ := new(logrus.TextFormatter).Format(entry); bytes.Contains(line, []byte(text)) {
				return true
			}
		}
		return false
	}, patience, time.Millisecond, "no log line holds %q", text)
}

// peer is a client that does only what the test tells it to.
type peer struct {
	net.Conn
	t testing.TB
}

func (s *service) dial(t testing.TB) peer {
	conn, err := net.Dial("tcp", s.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	if s.clientTLS == nil {
		return peer{conn, t}
	}
	cfg := s.clientTLS.Clone()
	cfg.ServerName = "127.0.0.1"
	return peer{tls.Client(conn, cfg), t}
}

func frame(code, opaque int32, body string) []byte {
	out, err := (&remoting.Command{Code: code, Opaque: opaque, Encoding: remoting.Binary, Body: []byte(body)}).AppendFrame(nil)
	if err != nil {
		panic(err)
	}
	return out
}

func (p peer) send(frames ...[]byte) {
	_, err := p.Write(bytes.Join(frames, nil))
	require.NoError(p.t, err)
}

func (p peer) receive() *remoting.Command {
	data := make([]byte, 4)
	_, err := io.ReadFull(p, data)
	require.NoError(p.t, err)
	data = append(data, make([]byte, binary.BigEndian.Uint32(data))...)
	_, err = io.ReadFull(p, data[4:])
	require.NoError(p.t, err)
	cmd := new(remoting.Command)
	require.NoError(p.t, cmd.DecodeFrame(data))
	return cmd
}

func (p peer) requireServed() {
	p.send(frame(echo, 99, "ping"))
	require.Equal(p.t, "ping", string(p.receive().Body))
}

func (p peer) requireClosed() {
	_, err := io.Copy(io.Discard, p)
	require.NotErrorIs(p.t, err, os.ErrDeadlineExceeded)
}

func TestFramesSurviveAnySplit(t *testing.T) {
	onBothTransports(t, listener.Config{}, func(t *testing.T, s *service) {
		p := s.dial(t)
		for _, b := range frame(echo, 1, "by the byte") {
			p.send([]byte{b})
		}
		large := string(bytes.Repeat([]byte("0123456789"), 300_000))
		p.send(frame(echoAtEndOfBatch, 2, large), frame(echoAtEndOfBatch, 3, "last"))
		for i, want := range []string{"by the byte", large, "last"} {
			got := p.receive()
			require.True(t, got.IsResponse())
			require.EqualValues(t, i+1, got.Opaque)
			require.True(t, want == string(got.Body), "reply %d differs", i+1)
		}
	})
}

func TestLentBodiesArriveInOrderAndAreGivenBack(t *testing.T) {
	onBothTransports(t, listener.Config{}, func(t *testing.T, s *service) {
		p := s.dial(t)
		large := strings.Repeat("0123456789", 7000)
		bodies := []string{"before", large, "small", large + "again", strings.Repeat(large, 40), "after"}
		var frames [][]byte
		for i, body := range bodies {
			frames = append(frames, frame(lend, int32(i), body))
		}
		p.send(frames...)
		for i, want := range bodies {
			got := p.receive()
			require.EqualValues(t, i, got.Opaque)
			require.True(t, want == string(got.Body), "reply %d differs", i)
		}
		p.requireServed()
		require.EqualValues(t, len(bodies), s.givenBack.Load())
	})
}

func TestOneReadIsOneBatchAndOnewayGetsNoReply(t *testing.T) {
	onBothTransports(t, listener.Config{}, func(t *testing.T, s *service) {
		p := s.dial(t)
		p.requireServed()
		oneway, err := (&remoting.Command{Code: echo, Flag: remoting.FlagOneway}).AppendFrame(nil)
		require.NoError(t, err)
		p.send(oneway, frame(echoAtEndOfBatch, 1, "a"), frame(echoAtEndOfBatch, 2, "b"))
		require.Equal(t, "a", string(p.receive().Body))
		require.Equal(t, "b", string(p.receive().Body))
		require.EqualValues(t, 4, s.handled.Load())
		require.EqualValues(t, 2, s.batches.Load())
	})
}

func TestPanicsAreAnsweredAndLogged(t *testing.T) {
	onBothTransports(t, listener.Config{}, func(t *testing.T, s *service) {
		p := s.dial(t)
		for _, code := range []int32{panicNow, panicLater} {
			p.send(frame(code, 1, ""))
			require.Equal(t, protocol.SystemError, p.receive().Code)
		}
		p.requireServed()
		s.requireLogged(t, "panic=later")
	})
}

func TestServerAsksClient(t *testing.T) {
	onBothTransports(t, listener.Config{}, func(t *testing.T, s *service) {
		conn, err := remoting.Dial(t.Context(), s.Addr().String(), remoting.Config{
			TLS: s.clientTLS,
			Handle: func(_ context.Context, _ *remoting.Conn, req *remoting.Command) *remoting.Command {
				return &remoting.Command{Body: bytes.ToUpper(req.Body)}
			},
		})
		require.NoError(t, err)
		defer conn.Close()
		got, err := conn.Call(t.Context(), protocol.NewRequest(askBack, nil, []byte("hello")), patience)
		require.NoError(t, err)
		require.Equal(t, "HELLO", string(got.Body))
	})
}

func TestWorkersAreBoundedAndFinishBeforeClose(t *testing.T) {
	onBothTransports(t, listener.Config{MaxWorkers: 1}, func(t *testing.T, s *service) {
		p := s.dial(t)
		p.send(frame(waitForStop, 1, "goodbye"), frame(waitForStop, 2, ""))
		require.Equal(t, protocol.SystemBusy, p.receive().Code)
		s.Close()
		require.Equal(t, "goodbye", string(p.receive().Body))
		p.requireClosed()
	})
}

func TestFaults(t *testing.T) {
	release := make(chan struct{})
	faults := map[string]listener.Fault{
		"refuse": {Code: 14, Remark: "no"}, "drop": {DropReply: true}, "hold": {Until: release},
		"delay": {Delay: time.Millisecond}, "cut": {Disconnect: true},
	}
	s := start(t, listener.Config{Intercept: func(req *listener.Request) listener.Fault { return faults[string(req.Body)] }})
	p := s.dial(t)
	p.send(frame(echo, 1, "refuse"), frame(echo, 2, "drop"), frame(echoAtEndOfBatch, 3, "hold"), frame(echo, 4, "delay"))
	require.EqualValues(t, 14, p.receive().Code)
	require.Equal(t, "delay", string(p.receive().Body))
	require.EqualValues(t, 2, s.handled.Load())
	close(release)
	require.Equal(t, "hold", string(p.receive().Body))
	p.send(frame(echo, 5, "cut"), frame(echo, 6, "after the cut"))
	p.requireClosed()
	require.EqualValues(t, 3, s.handled.Load())
}

func TestTLSModes(t *testing.T) {
	t.Parallel()
	certs := newCerts(t)
	mutual := certs.Server()
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	stranger := newCerts(t).MutualClient()
	stranger.RootCAs = certs.Roots
	for name, c := range map[string]struct {
		server  listener.Config
		client  *tls.Config
		refusal string
	}{
		"plain beside TLS":      {listener.Config{TLS: certs.Server()}, nil, ""},
		"mutual":                {listener.Config{TLS: mutual, RequireTLS: true}, certs.MutualClient(), ""},
		"TLS is off":            {listener.Config{}, certs.Client(), "has no certificate"},
		"TLS is required":       {listener.Config{TLS: mutual, RequireTLS: true}, nil, "requires TLS"},
		"no client certificate": {listener.Config{TLS: mutual}, certs.Client(), "TLS handshake"},
		"foreign certificate":   {listener.Config{TLS: mutual}, stranger, "TLS handshake"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, c.server)
			s.clientTLS = c.client
			p := s.dial(t)
			if c.refusal == "" {
				p.requireServed()
				return
			}
			_, _ = p.Write(frame(echo, 1, "")) // may already see the refusal
			p.requireClosed()
			s.requireLogged(t, c.refusal)
			require.Zero(t, s.opened.Load())
		})
	}
}

func TestCloseDuringDialsLeaksNoDescriptor(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Skip("needs /proc")
		}
		return len(entries)
	}
	start(t, listener.Config{}).Close() // the runtime's poller stays open
	before := descriptors()
	for range 50 {
		s := start(t, listener.Config{})
		silent, talking := s.dial(t), s.dial(t)
		talking.send(frame(echo, 1, ""))
		s.Close()
		silent.Close()
		talking.Close()
	}
	require.LessOrEqual(t, descriptors(), before)
}

func TestTakenPortIsNamed(t *testing.T) {
	addr := start(t, listener.Config{}).Addr().String()
	_, err := listener.Listen(addr)
	require.ErrorContains(t, err, "cannot listen on "+addr+": ")
}

func BenchmarkLargeReplies(b *testing.B) {
	p := start(b, listener.Config{}).dial(b)
	batch := bytes.Join([][]byte{frame(echo, 1, ""), frame(megabyte, 1, ""), frame(megabyte, 1, "")}, nil)
	replies := make([]byte, len(batch)+2<<20)
	b.SetBytes(int64(len(replies)))
	exchange(b, p, batch, replies)
}

func exchange(b *testing.B, p peer, batch, replies []byte) {
	b.ReportAllocs()
	for b.Loop() {
		if _, err := p.Write(batch); err != nil {
			b.Fatal(err)
		}
		if _, err := io.ReadFull(p, replies); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		start(b, listener.Config{}).Close()
	}
}

func BenchmarkPipelinedEcho(b *testing.B) {
	const depth = 64
	p := start(b, listener.Config{}).dial(b)
	batch := bytes.Repeat(frame(echo, 1, string(make([]byte, 1024))), depth)
	exchange(b, p, batch, make([]byte, len(batch)))
	b.ReportMetric(float64(b.N*depth)/b.Elapsed().Seconds(), "requests/s")
}
