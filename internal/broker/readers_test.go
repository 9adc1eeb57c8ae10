package broker

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/server"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

type panickingReads struct{ *readers }

func (p panickingReads) Handle(req *server.Request) {
	p.run(queuedRead{to: req.Responder, task: func() { panic("planted") }})
}
func (panickingReads) EndBatch() {}
func (panickingReads) Closed()   {}

func TestAReadThatPanicsIsAnswered(t *testing.T) {
	t.Parallel()
	pool := &readers{log: server.Silent()}
	defer pool.close()
	listener, err := server.Listen("127.0.0.1:0")
	require.NoError(t, err)
	s, err := server.Start(listener, func(*server.Conn) server.Session { return panickingReads{pool} }, server.Config{})
	require.NoError(t, err)
	defer s.Close()
	conn, err := remoting.Dial(t.Context(), listener.Addr().String(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	response, err := conn.Call(t.Context(), protocol.NewRequest(protocol.ReqPull, nil, nil), patience)
	require.NoError(t, err)
	require.Equal(t, protocol.SystemError, response.Code)
}
