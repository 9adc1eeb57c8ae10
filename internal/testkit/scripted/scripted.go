// Package scripted gives tests a peer whose every answer they write, for what no real server would say on demand.
package scripted

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Script answers a request, or returns nil to stay silent. It must not block.
type Script func(request *remoting.Command) *remoting.Command

// Peer listens on loopback until its test ends.
type Peer struct {
	Addr string

	mu      sync.Mutex
	script  Script
	counts  map[int32]int
	sockets map[net.Conn]struct{}
}

// Accept answers everything with success.
func Accept(*remoting.Command) *remoting.Command {
	return protocol.NewResponse(protocol.Success, nil, nil)
}

// Silent answers nothing.
func Silent(*remoting.Command) *remoting.Command { return nil }

// Answer answers everything with a body.
func Answer(body []byte) Script {
	return func(*remoting.Command) *remoting.Command { return protocol.NewResponse(protocol.Success, nil, body) }
}

// Route has so many queues on each master. They are named broker-a, broker-b and so on.
func Route(queues int32, masters ...string) (route protocol.Route) {
	for i, addr := range masters {
		name := "broker-" + string(rune('a'+i))
		route.Brokers = append(route.Brokers, protocol.BrokerData{BrokerName: name, Addrs: map[int64]string{protocol.MasterID: addr}})
		route.Queues = append(route.Queues, protocol.QueueData{BrokerName: name, Perm: protocol.PermRead | protocol.PermWrite, ReadQueues: queues, WriteQueues: queues})
	}
	return route
}

// NameServer gives every topic the same route.
func NameServer(t testing.TB, route protocol.Route) *Peer {
	return Start(t, Answer(protocol.EncodeBody(route)))
}

func Start(t testing.TB, script Script) *Peer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return Serve(t, listener, script)
}

// Serve is Start on a listener, which it closes.
func Serve(t testing.TB, listener net.Listener, script Script) *Peer {
	p := &Peer{Addr: listener.Addr().String(), script: script, counts: make(map[int32]int), sockets: make(map[net.Conn]struct{})}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(ctx, socket) })
		}
	})
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		running.Wait()
	})
	return p
}

func (p *Peer) serve(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	p.locked(func() { p.sockets[socket] = struct{}{} })
	defer p.locked(func() { delete(p.sockets, socket) })
	for in := bufio.NewReader(socket); ; {
		request, err := read(in)
		if err != nil {
			return
		}
		var response *remoting.Command
		p.locked(func() {
			p.counts[request.Code]++
			response = p.script(request)
		})
		if response != nil {
			response.Opaque = request.Opaque
			frame, _ := response.AppendFrame(nil)
			_, _ = socket.Write(frame) // The next read fails too.
		}
	}
}

func read(in *bufio.Reader) (*remoting.Command, error) {
	start, err := in.Peek(4)
	if err != nil {
		return nil, err
	}
	size, err := remoting.FrameSize(start)
	if err != nil {
		return nil, err
	}
	frame, command := make([]byte, size), new(remoting.Command)
	if _, err := io.ReadFull(in, frame); err != nil {
		return nil, err
	}
	return command, command.DecodeFrame(frame)
}

func (p *Peer) locked(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
}

// Follow replaces the script.
func (p *Peer) Follow(script Script) { p.locked(func() { p.script = script }) }

// Count returns how many requests with the code have arrived.
func (p *Peer) Count(code int32) (count int) {
	p.locked(func() { count = p.counts[code] })
	return count
}

// Connections returns how many are open.
func (p *Peer) Connections() (count int) {
	p.locked(func() { count = len(p.sockets) })
	return count
}

// HangUp closes the open connections.
func (p *Peer) HangUp() {
	p.locked(func() {
		for socket := range p.sockets {
			_ = socket.Close()
		}
	})
}
