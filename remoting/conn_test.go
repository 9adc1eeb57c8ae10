package remoting

import (
	"bufio"
	"context"
	"errors"
	"maps"
	"net"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
)

// These tests run on in-memory pipes under synctest, which also fails a test that leaves a goroutine behind.

// peer is the far end of a pipe.
type peer struct {
	net.Conn
	in *bufio.Reader
}

func (p *peer) read() *Command {
	cmd := new(Command)
	if readCommand(p.in, cmd) != nil {
		return nil
	}
	return cmd
}

func (p *peer) write(cmd *Command) {
	frame, _ := cmd.AppendFrame(nil)
	_, _ = p.Write(frame)
}

func (p *peer) answer(request *Command) {
	p.write(&Command{Flag: FlagResponse, Opaque: request.Opaque, Body: request.Body})
}

func echo(p *peer) {
	for request := p.read(); request != nil; request = p.read() {
		p.answer(request)
	}
}

func swallow(p *peer) {
	for p.read() != nil {
		continue
	}
}

func neverRead(*peer) {}

func servedBy(config Config, serve func(*peer)) Config {
	config.Dial = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go serve(&peer{far, bufio.NewReader(far)})
		return near, nil
	}
	return config
}

func withConn(t *testing.T, config Config, serve func(*peer), test func(*testing.T, *Conn)) {
	synctest.Test(t, func(t *testing.T) {
		conn, err := Dial(t.Context(), "peer:1", servedBy(config, serve))
		require.NoError(t, err)
		defer conn.Close()
		test(t, conn)
	})
}

func TestResponsesFindTheirCallersInAnyOrder(t *testing.T) {
	const callers = 64
	answerBackwards := func(p *peer) {
		for range callers {
			defer p.answer(p.read())
		}
	}
	withConn(t, Config{}, answerBackwards, func(t *testing.T, conn *Conn) {
		var wg sync.WaitGroup
		for i := range callers {
			wg.Go(func() {
				response, err := conn.Call(t.Context(), &Command{Body: []byte(strconv.Itoa(i))}, 0)
				if assert.NoError(t, err) {
					assert.Equal(t, strconv.Itoa(i), string(response.Body))
				}
			})
		}
		wg.Wait()
	})
}

func TestAReusedResponseHoldsOnlyItsOwnAnswer(t *testing.T) {
	const callers, calls = 8, 50
	echo := func(p *peer) {
		for request := p.read(); request != nil; request = p.read() {
			request.Flag = FlagResponse
			p.write(request)
		}
	}
	withConn(t, Config{}, echo, func(t *testing.T, conn *Conn) {
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				var response Command
				for i := range calls {
					request := Command{Encoding: Encoding(i % 2)}
					request.Fields.AddInt("n", int64(caller*calls+i))
					if i%3 == 0 {
						request.Remark, request.Body = "remark", []byte("body")
					}
					assert.NoError(t, conn.CallInto(t.Context(), &request, &response, 0))
					runtime.Gosched() // while other responses are read
					assert.Equal(t, maps.Collect(request.Fields.All()), maps.Collect(response.Fields.All()))
					assert.Equal(t, request.Remark+string(request.Body), response.Remark+string(response.Body))
				}
			})
		}
		wg.Wait()
	})
}

func TestALargeWriteBufferOutlastsAFewSmallWritesButNotMany(t *testing.T) {
	var c Conn
	large := make([]byte, 2*maxIdleBuffer)
	for range 2 {
		require.NotNil(t, c.reusable(large))
		for range idleWrites - 1 {
			require.NotNil(t, c.reusable(large[:1]))
		}
	}
	require.Nil(t, c.reusable(large[:1]))
}

func TestEachCallEndsAtItsOwnTimeoutAndLeavesNothing(t *testing.T) {
	withConn(t, Config{}, swallow, func(t *testing.T, conn *Conn) {
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() {
				start, timeout := time.Now(), time.Duration(200-i)*7*time.Millisecond
				_, err := conn.Call(t.Context(), &Command{}, timeout)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.NotErrorIs(t, err, ErrNotSent)
				assert.WithinRange(t, time.Now(), start.Add(timeout), start.Add(timeout+expiryResolution))
			})
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := conn.Call(ctx, &Command{}, time.Hour)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		wg.Wait()
		assert.Zero(t, conn.pending.count)
	})
}

func TestAFailureTellsUnwrittenRequestsFromWrittenOnes(t *testing.T) {
	withConn(t, Config{}, neverRead, func(t *testing.T, conn *Conn) {
		var errs [2]error
		for i := range errs {
			require.NoError(t, conn.Go(t.Context(), &Command{}, 0, func(_ *Command, err error) { errs[i] = err }))
			synctest.Wait()
		}
		require.NoError(t, conn.Close())
		require.ErrorIs(t, errs[0], ErrClosed)
		assert.NotErrorIs(t, errs[0], ErrNotSent, "the writer had begun on it")
		assert.ErrorIs(t, errs[1], ErrNotSent)
		assert.ErrorIs(t, conn.Oneway(t.Context(), &Command{}), ErrNotSent)
	})
}

func TestCallersWaitWhileThePeerDoesNotRead(t *testing.T) {
	withConn(t, Config{}, neverRead, func(t *testing.T, conn *Conn) {
		for range 2 {
			require.NoError(t, conn.Oneway(t.Context(), &Command{Body: make([]byte, maxQueuedBytes)}))
		}
		_, err := conn.Call(t.Context(), &Command{}, time.Second)
		require.ErrorIs(t, err, ErrNotSent)
		require.ErrorIs(t, err, ErrTimeout)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, conn.Flush(ctx), context.DeadlineExceeded)
	})
}

func TestFlushWaitsForOnewayRequests(t *testing.T) {
	var received atomic.Int32
	count := func(p *peer) {
		time.Sleep(time.Second)
		for request := p.read(); request != nil && request.IsOneway(); request = p.read() {
			received.Inc()
		}
	}
	withConn(t, Config{}, count, func(t *testing.T, conn *Conn) {
		for range 100 {
			require.NoError(t, conn.Oneway(t.Context(), &Command{}))
		}
		require.NoError(t, conn.Flush(t.Context()))
		require.NoError(t, conn.Close())
		synctest.Wait()
		assert.EqualValues(t, 100, received.Load())
	})
}

func TestAnOversizedRequestIsRefusedAndTheConnectionGoesOn(t *testing.T) {
	withConn(t, Config{}, echo, func(t *testing.T, conn *Conn) {
		_, err := conn.Call(t.Context(), &Command{Body: make([]byte, MaxFrameSize)}, 0)
		require.ErrorIs(t, err, ErrFrameTooLarge)
		require.ErrorIs(t, err, ErrNotSent)
		response, err := conn.Call(t.Context(), &Command{Code: 200050, Encoding: Binary, Body: make([]byte, 1<<20)}, 0)
		require.NoError(t, err)
		assert.Len(t, response.Body, 1<<20)
	})
}

func TestARequestFromThePeerIsNotTakenForAResponse(t *testing.T) {
	config := Config{Handle: func(_ context.Context, _ *Conn, request *Command) *Command {
		return &Command{Body: append(request.Body, " served"...)}
	}}
	askBack := func(p *peer) {
		call := p.read()
		p.write(&Command{Opaque: call.Opaque, Flag: FlagOneway, Body: []byte("oneway")})
		p.write(&Command{Opaque: call.Opaque, Body: []byte("request")})
		p.answer(p.read())
	}
	withConn(t, config, askBack, func(t *testing.T, conn *Conn) {
		response, err := conn.Call(t.Context(), &Command{}, 0)
		require.NoError(t, err)
		assert.Equal(t, "request served", string(response.Body))
	})
}

func TestSilenceIsToldFromQuiet(t *testing.T) {
	config := Config{Probe: func(context.Context) *Command { return &Command{} }}
	withConn(t, config, echo, func(t *testing.T, conn *Conn) {
		time.Sleep(time.Hour)
		assert.NoError(t, conn.Err())
	})
	withConn(t, config, swallow, func(t *testing.T, conn *Conn) {
		start := time.Now()
		_, err := conn.Call(t.Context(), &Command{}, time.Hour)
		require.ErrorIs(t, err, ErrSilentPeer)
		assert.Equal(t, defaultSilenceTimeout, time.Since(start))
	})
}

func TestGarbageEndsTheConnectionWithItsCause(t *testing.T) {
	speakHTTP := func(p *peer) {
		p.read()
		_, _ = p.Write([]byte("HTTP/1.1 400 Bad Request\r\n"))
	}
	withConn(t, Config{}, speakHTTP, func(t *testing.T, conn *Conn) {
		_, err := conn.Call(t.Context(), &Command{}, 0)
		assert.ErrorContains(t, err, "is it a RocketMQ peer")
	})
}

func TestPoolSharesAConnectionAndReplacesADeadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var opened, closed atomic.Int32
		pool := NewPool(servedBy(Config{OnConnect: func(*Conn) { opened.Inc() }, OnClose: func(*Conn, error) { closed.Inc() }}, echo))
		getAll := func() {
			var wg sync.WaitGroup
			for range 16 {
				wg.Go(func() {
					_, err := pool.Get(t.Context(), "peer:1")
					assert.NoError(t, err)
				})
			}
			wg.Wait()
		}
		getAll()
		pool.Connected("peer:1").fail(errors.New("reset"))
		getAll()
		pool.Drop("peer:1")
		getAll()
		require.NoError(t, pool.Close())
		assert.Equal(t, []int32{3, 3}, []int32{opened.Load(), closed.Load()})
		_, err := pool.Get(t.Context(), "peer:1")
		assert.ErrorIs(t, err, ErrClosed)
	})
}

func TestAHungDialDelaysNoOtherAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := servedBy(Config{}, echo)
		dial := config.Dial
		config.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if addr == "[::1]:10911" {
				return dial(ctx, network, addr)
			}
			<-ctx.Done()
			return nil, ctx.Err()
		}
		pool, start := NewPool(config), time.Now()
		defer pool.Close()
		hung := make(chan error)
		go func() {
			_, err := pool.Get(t.Context(), "hung:1")
			hung <- err
		}()
		synctest.Wait()
		_, err := pool.Get(t.Context(), "::1:10911")
		require.NoError(t, err)
		assert.Zero(t, time.Since(start))
		assert.ErrorIs(t, <-hung, ErrNotSent)
		assert.Equal(t, defaultDialTimeout, time.Since(start))
	})
}
