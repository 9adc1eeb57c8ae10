// Package workload is the application that the guarantee checker runs on the SDK: producers in
// the checker's own process, and consumers in child processes. Both report what they see.
package workload

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"log/slog"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/rmqgrpc"
)

// Env is what a process needs to take part in a run.
type Env struct {
	Clock        Clock
	NameServers  string
	GRPC         string            // the addresses that clients use instead, if any
	Proxies      map[string]string // by target; nil for none
	Streams      []history.Stream
	Lease        time.Duration
	Version5     bool
	LongestTimer time.Duration
}

// Connect returns a client with the SDK's default settings but for options, whose connections pass through the proxies.
func (e Env) Connect(log io.Writer, options ...rocketmq.Option) (*rocketmq.Client, *proxy.Dialer, error) {
	dialer := &proxy.Dialer{Addrs: e.Proxies}
	handler := slog.NewTextHandler(log, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			a.Value = slog.DurationValue(e.Clock.Now().Round(time.Millisecond))
		}
		return a
	}})
	newClient, addresses := rocketmq.NewClient, e.NameServers
	if e.GRPC != "" {
		newClient, addresses = rmqgrpc.NewClient, e.GRPC
	}
	client, err := newClient(addresses, append(options, rocketmq.WithDialer(dialer.Dial), rocketmq.WithSlog(slog.New(handler)))...)
	return client, dialer, err
}

// Clock is the start of a run in Unix milliseconds, which is the precision of timers.
type Clock int64

func (c Clock) Now() history.Time { return time.Since(c.At(0)) }

func (c Clock) At(t history.Time) time.Time { return time.UnixMilli(int64(c)).Add(t) }

// Topic returns the name of a stream's topic.
func Topic(s history.Stream) string { return "checked-" + s.String() }

// Group returns the name of a stream's group.
func Group(s history.Stream) string { return "checking-" + s.String() }

// QueueOf returns a history's name for a queue of the stream.
func QueueOf(s history.Stream, q rocketmq.Queue) history.Queue {
	return history.Queue{Stream: s, Broker: Letter(q.Broker), ID: uint8(q.ID)}
}

// Letter returns a history's name for a broker.
func Letter(broker string) byte { return broker[len(broker)-1] }

// SDKQueue undoes QueueOf.
func SDKQueue(q history.Queue) rocketmq.Queue {
	return rocketmq.Queue{Topic: Topic(q.Stream), Broker: "broker-" + string(rune(q.Broker)), ID: int(q.ID)}
}

// task is what a message asks of its handler.
type task byte

const (
	succeed    task = iota
	dawdle          // for longer than the commit interval, so that early commits and second owners show
	failOnce        // on the first attempt
	failAlways      // until it is a dead letter
)

const bodySize = 8 + 1 + 4

func encodeBody(v history.Value, t task) []byte {
	body := append(binary.BigEndian.AppendUint64(make([]byte, 0, bodySize), uint64(v)), byte(t))
	return binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
}

func decodeBody(body []byte) (history.Value, task) {
	if len(body) != bodySize || crc32.ChecksumIEEE(body[:9]) != binary.BigEndian.Uint32(body[9:]) {
		return history.Garbled, succeed
	}
	return history.Value(binary.BigEndian.Uint64(body)), task(body[8])
}

// ValueOf returns the value that a delivery carries.
func ValueOf(d *rocketmq.Delivery) history.Value {
	v, _ := decodeBody(d.Body)
	return v
}
