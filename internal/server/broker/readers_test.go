package broker

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// bulkyReads hands every request to a pool of readers.
type bulkyReads struct {
	*readers
	read func(listener.Responder)
	addr string
}

func serveBulkyReads(t *testing.T, read func(listener.Responder)) bulkyReads {
	socket, err := listener.Listen("127.0.0.1:0")
	require.NoError(t, err)
	b := bulkyReads{new(readers), read, socket.Addr().String()}
	t.Cleanup(b.close)
	s, err := listener.Start(socket, func(*listener.Conn) listener.Session { return b }, listener.Config{SendBuffer: 256 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return b
}

func (b bulkyReads) Handle(req *listener.Request) {
	to := req.Responder
	b.run(queuedRead{to: to, bulky: true, task: func() { b.read(to) }})
}
func (bulkyReads) EndBatch() {}
func (bulkyReads) Closed()   {}

func (b bulkyReads) call(t *testing.T) *remoting.Command {
	conn, err := remoting.Dial(t.Context(), b.addr, remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	response, err := conn.Call(t.Context(), protocol.NewRequest(protocol.ReqPull, nil, nil), patience)
	require.NoError(t, err)
	return response
}

// restsWith waits until no reader runs, and some reads are set aside or none is.
func (b bulkyReads) restsWith(t *testing.T, setAside bool) {
	require.Eventually(t, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.running == 0 && (b.waiting > 0) == setAside && (len(b.aside) > 0) == setAside
	}, patience, time.Millisecond)
}

func TestAReadThatPanicsIsAnswered(t *testing.T) {
	t.Parallel()
	require.Equal(t, protocol.SystemError, serveBulkyReads(t, func(listener.Responder) { panic("planted") }).call(t).Code)
}

func TestReadsWaitForTheirOwnClientUntilItReadsOrLeaves(t *testing.T) {
	t.Parallel()
	const requests = 100
	body := make([]byte, 512<<10)
	for _, reads := range []bool{true, false} {
		asked := make(chan struct{})
		b := serveBulkyReads(t, func(to listener.Responder) {
			<-asked
			to.Lend(&remoting.Command{Body: body}, func() {})
		})
		slow, err := net.Dial("tcp", b.addr)
		require.NoError(t, err)
		defer slow.Close()
		request, err := protocol.NewRequest(protocol.ReqPull, nil, nil).AppendFrame(nil)
		require.NoError(t, err)
		_, err = slow.Write(bytes.Repeat(request, requests))
		require.NoError(t, err)
		require.Eventually(t, func() bool { return b.queued() == requests-maxReaders }, patience, time.Millisecond)
		close(asked)
		b.restsWith(t, true)
		require.Len(t, b.call(t).Body, len(body))

		require.NoError(t, slow.SetReadDeadline(time.Now().Add(patience)))
		for i := 0; reads && i < requests; i++ {
			var size uint32
			require.NoError(t, binary.Read(slow, binary.BigEndian, &size))
			_, err := io.CopyN(io.Discard, slow, int64(size))
			require.NoError(t, err)
		}
		require.NoError(t, slow.Close())
		b.restsWith(t, false)
	}
}
