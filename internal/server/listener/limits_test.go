package listener_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	onBothTransports(t, listener.Config{MaxFrameSize: 1024}, func(t *testing.T, s *service) {
		bystander := s.dial(t)
		for logged, input := range map[string][]byte{
			"over the limit of 1024":  frame(echo, 1, string(make([]byte, 1024)))[:4],
			"is it a RocketMQ peer":   []byte("GET / HTTP/1.1\r\n"),
			"unknown header encoding": {0, 0, 0, 4, 9, 0, 0, 0},
		} {
			p := s.dial(t)
			p.send(input)
			p.requireClosed()
			s.requireLogged(t, logged)
			bystander.requireServed()
		}
	})
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	s := start(t, listener.Config{MaxConnections: 1})
	first := s.dial(t)
	first.requireServed()
	s.dial(t).requireClosed()
	s.requireLogged(t, "the limit of 1 connections")
	first.Close()
	require.Eventually(t, func() bool { return len(s.Conns()) == 0 }, patience, time.Millisecond)
	s.dial(t).requireServed()
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	onBothTransports(t, listener.Config{IdleTimeout: 300 * time.Millisecond}, func(t *testing.T, s *service) {
		s.dial(t).requireClosed()
	})
}

func TestHalfAFrameIsGivenUp(t *testing.T) {
	t.Parallel()
	s := start(t, listener.Config{StallTimeout: 50 * time.Millisecond})
	quiet, p := s.dial(t), s.dial(t)
	p.send(frame(echo, 1, "unfinished")[:20])
	p.requireClosed()
	s.requireLogged(t, "part of a frame")
	quiet.requireServed()
}

func TestRequestsWaitForASlowReader(t *testing.T) {
	const requests = 40
	onBothTransports(t, listener.Config{SendBuffer: 256 << 10}, func(t *testing.T, s *service) {
		p := s.dial(t)
		p.send(bytes.Repeat(frame(megabyte, 1, ""), requests))
		require.Eventually(t, func() bool { return s.batches.Load() > 0 }, patience, time.Millisecond)
		s.dial(t).requireServed()
		require.Less(t, s.handled.Load(), int64(requests/2))
		for range requests {
			require.Equal(t, 1<<20, len(p.receive().Body))
		}
	})
}

func TestAClientThatStopsReadingIsClosed(t *testing.T) {
	onBothTransports(t, listener.Config{StallTimeout: time.Second}, func(t *testing.T, s *service) {
		s.dial(t).send(bytes.Repeat(frame(megabyte, 1, ""), 100))
		s.requireLogged(t, "has read nothing")
		require.Eventually(t, func() bool { return s.closed.Load() == 1 }, patience, time.Millisecond)
	})
}

func TestTheLargestHolderPaysForTheBudget(t *testing.T) {
	onBothTransports(t, listener.Config{MaxBuffered: 1 << 20}, func(t *testing.T, s *service) {
		small, large := s.dial(t), s.dial(t)
		unfinished := frame(echo, 1, "small")
		small.send(unfinished[:10])
		_, _ = large.Write(frame(echo, 1, string(make([]byte, 4<<20)))[:2<<20]) // may be cut short
		large.requireClosed()
		s.requireLogged(t, "connections may hold")
		small.send(unfinished[10:])
		require.Equal(t, "small", string(small.receive().Body))
	})
}

func TestAClosedConnectionsBacklogIsNotServed(t *testing.T) {
	t.Parallel()
	const requests = 20_000
	s := start(t, listener.Config{MaxFrameSize: 64 << 10, MaxBuffered: 8 << 20, SendBuffer: 64 << 10})
	_, _ = s.dial(t).Write(bytes.Repeat(frame(megabyte, 1, ""), requests)) // may be cut short
	s.requireLogged(t, "connections may hold")
	require.Eventually(t, func() bool { return s.closed.Load() == 1 }, patience, time.Millisecond)
	require.Less(t, s.handled.Load(), int64(1000))
}

func TestAHugeHeaderIsRefusedUnread(t *testing.T) {
	t.Parallel()
	s := start(t, listener.Config{})
	request := remoting.Command{Code: echo, Encoding: remoting.Binary}
	for range 100_000 {
		request.Fields.Add("k", "v")
	}
	encoded, err := request.AppendFrame(nil)
	require.NoError(t, err)
	p := s.dial(t)
	p.send(encoded)
	require.Contains(t, p.receive().Remark, "the header takes")
	require.Zero(t, s.handled.Load())
	p.requireServed()
}

func TestSlowRequestsHoldBoundedMemory(t *testing.T) {
	t.Parallel()
	s := start(t, listener.Config{MaxBuffered: 1 << 20})
	p := s.dial(t)
	for i := range int32(3) {
		p.send(frame(waitForStop, i, string(make([]byte, 300<<10))))
		p.requireServed()
	}
	p.send(frame(waitForStop, 3, string(make([]byte, 300<<10))), frame(echo, 4, ""))
	require.Equal(t, protocol.SystemBusy, p.receive().Code)
}
