package stage

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const routeInterval = 50 * time.Millisecond

// Replicas shows two unrelated brokers as one replica group with a one-queue
// topic, through a scripted NameServer. The test decides what each holds and which is master.
type Replicas struct {
	// Stage is what consumers use. First and Second each reach one broker directly.
	*Stage
	First, Second *Stage

	addrs atomic.Pointer[map[int64]string]
}

// NewReplicas makes t parallel. The first broker is the master.
func NewReplicas(t *testing.T) *Replicas {
	r := &Replicas{First: Faulty(t, 1)}
	second := rmqtest.Start(t, rmqtest.WithTopic(r.First.Topic, 1))
	at := func(nameServer string, cluster *rmqtest.Cluster) *Stage {
		return &Stage{Bed: testbed.At(nameServer, testbed.Bundled), T: t, Topic: r.First.Topic, Group: r.First.Group, Cluster: cluster}
	}
	r.Second = at(second.NameServer(), second)
	r.Route(r.First, r.Second)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { r.serve(conn) })
		}
	})
	r.Stage = at(listener.Addr().String(), nil)
	r.ClientOptions = []rocketmq.Option{rocketmq.WithRouteInterval(routeInterval)}
	return r
}

// Route names the master and the replica. Either may be nil.
func (r *Replicas) Route(master, replica *Stage) {
	addrs := map[int64]string{}
	for id, member := range []*Stage{master, replica} {
		if member != nil {
			addrs[int64(id)] = member.Cluster.Broker(0).Addr()
		}
	}
	r.addrs.Store(&addrs)
}

func (r *Replicas) serve(conn net.Conn) {
	defer conn.Close()
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		var request remoting.Command
		if _, err := io.ReadFull(conn, frame[4:]); err != nil || request.DecodeFrame(frame) != nil {
			return
		}
		reply := r.answer(&request)
		reply.Opaque, reply.Flag = request.Opaque, remoting.FlagResponse
		frame, _ = reply.AppendFrame(nil) // A route is far below the size limit.
		if _, err := conn.Write(frame); err != nil {
			return
		}
	}
}

func (r *Replicas) answer(request *remoting.Command) *remoting.Command {
	var header protocol.RouteRequest
	if request.Code != protocol.ReqRoute || protocol.DecodeHeader(request, &header) != nil || header.Topic != r.First.Topic {
		return protocol.Refusal(protocol.TopicNotExist, "no such topic")
	}
	return protocol.NewResponse(protocol.Success, nil, protocol.EncodeBody(protocol.Route{
		Brokers: []protocol.BrokerData{{Cluster: "scripted", BrokerName: "broker-a", Addrs: *r.addrs.Load()}},
		Queues:  []protocol.QueueData{{BrokerName: "broker-a", Perm: protocol.PermRead | protocol.PermWrite, ReadQueues: 1, WriteQueues: 1}},
	}))
}
