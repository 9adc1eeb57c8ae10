package bench

import (
	"net"
	"sync/atomic"
	"time"
)

// relayHost is a second loopback address. Apache listens on the first and names this one in its routes.
const relayHost = "127.0.0.2"

// relayChunks bounds the reads that are on their way in one direction of one connection.
const relayChunks, relayChunkSize = 4096, 256 << 10

// relay passes connections on, and delays each direction by half of a round trip. It limits no rate.
type relay struct {
	listener  net.Listener
	roundTrip atomic.Int64
}

func startRelay(target string) (*relay, error) {
	_, port, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	r := new(relay)
	if r.listener, err = net.Listen("tcp", net.JoinHostPort(relayHost, port)); err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := r.listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			go r.forward(server, client)
			go r.forward(client, server)
		}
	}()
	return r, nil
}

func (r *relay) forward(to, from net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, relayChunks)
	defer close(chunks)
	go func() {
		defer to.Close()
		for c := range chunks {
			time.Sleep(time.Until(c.due))
			if _, err := to.Write(c.data); err != nil {
				from.Close()
			}
		}
	}()
	for space := []byte(nil); ; {
		if len(space) < relayChunkSize/4 {
			space = make([]byte, relayChunkSize)
		}
		n, err := from.Read(space)
		if err != nil {
			return
		}
		chunks <- chunk{space[:n], time.Now().Add(time.Duration(r.roundTrip.Load() / 2))}
		space = space[n:]
	}
}
