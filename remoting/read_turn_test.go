//go:build unix

package remoting

import (
	"context"
	"io"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// special marks the request that whilePaused's peer does not just echo.
const special = 1

func (c *Conn) isPaused() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.turn.paused
}

// whilePaused runs test as soon as the read loop pauses. A tick can end the pause first, so it does that several times.
func whilePaused(t *testing.T, onSpecial func(*peer, *Command), test func(*Conn)) {
	t.Parallel()
	for range 5 {
		conn, far := overTCP(t)
		go func() {
			for request := far.read(); request != nil; request = far.read() {
				if request.Code == special {
					onSpecial(far, request)
				} else {
					far.answer(request)
				}
			}
		}()
		for calls := 0; !conn.isPaused(); calls++ {
			require.Less(t, calls, 100*pauseAfter, "the read loop never pauses")
			requireEcho(t, conn, 0, "warm")
		}
		test(conn)
	}
}

func requireEcho(t *testing.T, conn *Conn, code int32, body string) {
	t.Helper()
	response, err := conn.Call(t.Context(), &Command{Code: code, Body: []byte(body)}, time.Minute)
	require.NoError(t, err)
	require.True(t, body == string(response.Body), "a body of %d bytes came back changed", len(body))
}

func ignore(*peer, *Command) {}

func TestACallerThatReadsForItselfHonoursItsContextAndTimeout(t *testing.T) {
	byContext := false
	whilePaused(t, ignore, func(conn *Conn) {
		ctx, timeout := t.Context(), time.Millisecond
		if byContext = !byContext; byContext {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			timeout = 0
		}
		_, err := conn.Call(ctx, &Command{Code: special}, timeout)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		requireEcho(t, conn, 0, "the connection goes on")
	})
}

func TestAHalfReadResponsePassesToTheReadLoop(t *testing.T) {
	conns := make(chan *Conn, 1)
	whilePaused(t, func(far *peer, request *Command) {
		frame, _ := (&Command{Flag: FlagResponse, Opaque: request.Opaque, Body: request.Body}).AppendFrame(nil)
		_, _ = far.Write(frame[:len(frame)/2])
		conn := <-conns
		assert.Eventually(t, func() bool { return !conn.isPaused() }, time.Minute, time.Millisecond)
		_, _ = far.Write(frame[len(frame)/2:])
	}, func(conn *Conn) {
		conns <- conn
		requireEcho(t, conn, special, "in two halves")
	})
}

func TestALargeResponsePassesToTheReadLoop(t *testing.T) {
	whilePaused(t, ignore, func(conn *Conn) { requireEcho(t, conn, 0, string(make([]byte, 2*readBufferSize))) })
}

func TestAHangUpReachesACallerThatReadsForItself(t *testing.T) {
	whilePaused(t, func(far *peer, _ *Command) { far.Close() }, func(conn *Conn) {
		_, err := conn.Call(t.Context(), &Command{Code: special}, 0)
		require.ErrorIs(t, err, ErrClosed)
		require.ErrorIs(t, err, io.EOF)
		require.NotErrorIs(t, err, ErrNotSent)
	})
}

func TestAPeerThatMakesRequestsIsServedAndEndsAllRests(t *testing.T) {
	served := make(chan *Command, 1)
	whilePaused(t, func(far *peer, request *Command) {
		far.answer(request)
		far.write(&Command{Code: 39, Opaque: 7})
		served <- far.read()
	}, func(conn *Conn) {
		requireEcho(t, conn, special, "then the caller goes away")
		require.EqualValues(t, 7, (<-served).Opaque)
		for range 4 * pauseAfter {
			requireEcho(t, conn, 0, "alone")
			require.False(t, conn.isPaused())
		}
	})
}

func TestCallersComeAndGoAroundALoneOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	whilePaused(t, ignore, func(conn *Conn) {
		var others sync.WaitGroup
		defer others.Wait()
		for i := range 1000 {
			if requireEcho(t, conn, 0, strconv.Itoa(i)); random.IntN(3*pauseAfter) == 0 {
				others.Go(func() {
					response, err := conn.Call(t.Context(), &Command{Body: []byte("other")}, time.Minute)
					if assert.NoError(t, err) {
						assert.Equal(t, "other", string(response.Body))
					}
				})
			}
		}
	})
}
