// Send-idempotent loses the broker's first answer on purpose. The retry is recognised, and nothing is stored twice.
package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/examples/internal/demo"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func main() { demo.RunWith(run, []rocketmq.Option{rocketmq.WithDialer(lossyDialer())}) }

func run(ctx context.Context, client *rocketmq.Client) error {
	p, err := producer.New(client, producer.WithIdempotence(), producer.WithTimeout(time.Minute))
	if err != nil {
		return err
	}
	result, err := p.Send(ctx, &rocketmq.Message{Topic: "payments", Body: []byte("charge 42")})
	fmt.Println("the retry got the first copy's offset:", result.Offset)
	return err
}

// lossyDialer returns sockets that break, once, when the answer to a send arrives.
func lossyDialer() func(context.Context, string, string) (net.Conn, error) {
	var lost atomic.Bool
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		return lossySocket{socket, &lost}, err
	}
}

type lossySocket struct {
	net.Conn
	lost *atomic.Bool
}

func (s lossySocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if bytes.Contains(p[:n], []byte("queueOffset")) && !s.lost.Swap(true) {
		return 0, net.ErrClosed
	}
	return n, err
}
