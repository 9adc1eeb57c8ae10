package direct_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const cutAt, backlog = 32, 1000

// cuttingBroker has a backlog, and sends at most cutAt messages. odd may answer a pull in its place.
type cuttingBroker struct {
	*scripted.Peer
	t      *testing.T
	reader transport.Follower
}

func startCuttingBroker(t *testing.T, odd func(*protocol.PullRequest) *remoting.Command) *cuttingBroker {
	b := &cuttingBroker{t: t}
	b.Peer = scripted.Start(t, func(request *remoting.Command) *remoting.Command {
		var h protocol.PullRequest
		if request.Code != protocol.ReqPull || protocol.DecodeHeader(request, &h) != nil {
			// After a failure the reader asks whether the queue still has its tail.
			return protocol.NewResponse(protocol.Success, &protocol.OffsetResponse{Offset: backlog}, nil)
		}
		if response := odd(&h); response == unanswered {
			return nil
		} else if response != nil {
			return response
		}
		next := min(h.Offset+int64(min(h.MaxMessages, cutAt)), backlog)
		var body []byte
		for offset := h.Offset; offset < next; offset++ {
			body = (&protocol.Record{QueueOffset: offset, Topic: []byte("T"), Body: []byte("x")}).Append(body)
		}
		return protocol.NewResponse(protocol.Success, &protocol.PullResponse{NextOffset: next, MaxOffset: backlog}, body)
	})
	client, err := rocketmq.NewClient(scripted.NameServer(t, scripted.Route(1, b.Addr)).Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close(t.Context()) })
	b.reader = queuesOf(t, client).Follow(rocketmq.Queue{Topic: "T", Broker: "broker-a"}, transport.Subscription{}, 0)
	return b
}

func (b *cuttingBroker) follow(offset int64, most, mostBytes int) (transport.Pulled, error) {
	return b.reader.Next(b.t.Context(), transport.PullRange{Offset: offset, Max: most, MaxBytes: mostBytes})
}

// firstInParts returns the third result, which is of the offsets from 2*cutAt on.
func (b *cuttingBroker) firstInParts() (transport.Pulled, error) {
	for offset := range int64(2) {
		_, err := b.follow(offset*cutAt, 256, 0)
		require.NoError(b.t, err)
	}
	return b.follow(2*cutAt, 256, 0)
}

// sizes reads the whole backlog, which must come in order, and returns how many messages each call brought.
func (b *cuttingBroker) sizes(most, mostBytes int) (sizes []int) {
	for offset := int64(0); offset < backlog; {
		got, err := b.follow(offset, most, mostBytes)
		if err != nil {
			require.ErrorContains(b.t, err, "planted")
			continue
		}
		for _, d := range got.Deliveries {
			require.Equal(b.t, offset, d.Offset)
			offset++
		}
		require.Equal(b.t, offset, got.Next)
		require.LessOrEqual(b.t, len(got.Deliveries), most)
		sizes = append(sizes, len(got.Deliveries))
	}
	return sizes
}

var unanswered = new(remoting.Command)

func nothingOdd(*protocol.PullRequest) *remoting.Command { return nil }

func TestABacklogIsReadInPartsOnceTheBrokersCutIsKnown(t *testing.T) {
	t.Parallel()
	b := startCuttingBroker(t, nothingOdd)
	require.Equal(t, []int{32, 32, 512, 416, 8}, b.sizes(600, 0))
	require.Equal(t, 32, b.Count(protocol.ReqPull), "nothing is asked for twice, or beyond the end")
}

func TestOnlyAPullThatMayFindNothingIsHeld(t *testing.T) {
	t.Parallel()
	held := make(chan bool, 1)
	b := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
		held <- h.SysFlag&protocol.PullFlagHold != 0
		return nil
	})
	for _, offset := range []int64{backlog - 2, backlog - 1, backlog} {
		_, err := b.follow(offset, 1, 0)
		require.NoError(t, err)
		require.Equal(t, offset != backlog-1, <-held, offset)
	}
}

func TestPartsStayWithinTheLimitInBytes(t *testing.T) {
	t.Parallel()
	const threeReplies = 3 * cutAt * (protocol.MinRecordSize + len("T") + len("x"))
	require.Equal(t, []int{32, 32, 96, 96}, startCuttingBroker(t, nothingOdd).sizes(256, threeReplies)[:4])
}

func TestAResetIsHeardWhicheverPartGetsIt(t *testing.T) {
	t.Parallel()
	for _, told := range []int64{2 * cutAt, 3 * cutAt, 9 * cutAt} {
		b := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
			if h.Offset != told {
				return nil
			}
			response := protocol.NewResponse(protocol.PullOffsetMoved, &protocol.PullResponse{NextOffset: 7, MaxOffset: backlog}, nil)
			response.Remark = "OFFSET_RESET"
			return response
		})
		got, err := b.firstInParts()
		require.NoError(t, err)
		require.Equal(t, transport.Reset, got.Status, told)
		require.EqualValues(t, 7, got.Next)
		require.Empty(t, got.Deliveries)
	}
}

func TestPartsThatAreShortOrRefusedLeaveNoGap(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
			switch random.IntN(12) {
			case 0:
				return protocol.Refusal(protocol.SystemError, "planted")
			case 1:
				h.MaxMessages = 1 + random.Int32N(h.MaxMessages)
			}
			return nil
		})
		require.Greater(t, slices.Max(b.sizes(256, 0)), cutAt, "seed %d never read in parts", seed)
	}
}

func TestWastedPartsAreTriedLessAndLessOften(t *testing.T) {
	t.Parallel()
	b := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
		if h.MaxMessages == cutAt { // a part
			h.MaxMessages--
		}
		return nil
	})
	var short []int
	for i, size := range b.sizes(256, 0) {
		if size == cutAt-1 {
			short = append(short, i)
		}
	}
	require.Equal(t, []int{2, 6, 12, 22}, short)
}

func garbled(next int64) *remoting.Command {
	return protocol.NewResponse(protocol.Success, &protocol.PullResponse{NextOffset: next, MaxOffset: backlog}, []byte("no record"))
}

func TestAGarbledPartEndsTheResultAtItsFirstRecord(t *testing.T) {
	t.Parallel()
	got, err := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
		if h.Offset == 4*cutAt {
			return garbled(5 * cutAt)
		}
		return nil
	}).firstInParts()
	require.NoError(t, err)
	require.Len(t, got.Deliveries, 2*cutAt)
	require.Len(t, got.Undecodable, 1)
	require.EqualValues(t, 4*cutAt, got.Undecodable[0].Offset)
	require.EqualValues(t, 4*cutAt+1, got.Next)
}

func TestRepliesWithoutMessagesTeachNoStride(t *testing.T) {
	t.Parallel()
	b := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command { return garbled(h.Offset) })
	for range 3 {
		_, err := b.follow(0, 256, 0)
		require.NoError(t, err)
	}
	require.Equal(t, 3, b.Count(protocol.ReqPull))
}

func TestLongAPartThatIsNeverAnsweredIsReported(t *testing.T) {
	testbed.Long(t)
	_, err := startCuttingBroker(t, func(h *protocol.PullRequest) *remoting.Command {
		if h.Offset == 4*cutAt {
			return unanswered
		}
		return nil
	}).firstInParts()
	require.ErrorIs(t, err, remoting.ErrTimeout)
}
