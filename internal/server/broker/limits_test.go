package broker

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// stall holds every call of one kind on the commit log until release, and counts them.
func (r *rig) stall(op memfs.Op) (waiting *atomic.Int64, release func()) {
	waiting, gate := new(atomic.Int64), make(chan struct{})
	r.disk.SetFault(func(called memfs.Op, path string) error {
		if called == op && strings.HasSuffix(path, ".log") {
			waiting.Inc()
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	r.t.Cleanup(release)
	return waiting, release
}

func TestAStalledDiskRefusesSendsAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "flushDiskType=SYNC_FLUSH syncFlushTimeout=200")
	r.send("orders", 0, "before")
	_, release := r.stall(memfs.OpSync)
	stuck := r.begin(sendRequest("orders", 0, "stuck"))
	eventually(t, func() bool { return r.broker.Snapshot().Store.Refusal != nil })
	r.refused(protocol.SystemBusy, "has not finished a sync", sendRequest("orders", 0, "refused"))
	require.Equal(t, "before", r.pull(pullHeader("orders", 0, 0)).bodies)

	release()
	require.Equal(t, protocol.Success, receive(t, stuck).Code)
	r.send("orders", 0, "after")
	require.Equal(t, "before stuck after", r.pull(pullHeader("orders", 0, 0)).bodies)
}

func TestFewLargeRepliesAreBuiltAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	view := &protocol.ViewMessageRequest{LogOffset: logOffsetOf(t, r.send("orders", 0, "x").OffsetIDs)}
	reading, release := r.stall(memfs.OpRead)
	var replies []<-chan *remoting.Command
	for range 100 {
		replies = append(replies, r.begin(protocol.NewRequest(protocol.ReqViewMessage, view, nil)))
	}
	eventually(t, func() bool { return reading.Load() > 0 })
	require.Never(t, func() bool { return reading.Load() > 50 }, 100*time.Millisecond, time.Millisecond)
	release()
	for _, reply := range replies {
		require.Equal(t, "x", bodiesOf(t, receive(t, reply)))
	}
}

func TestABodyOfEmptyItemsIsRefused(t *testing.T) {
	t.Parallel()
	body := fmt.Sprintf(`{"clientID":"c","consumerDataSet":[{"groupName":"g","subscriptionDataSet":[%s{}]}]}`, strings.Repeat("{},", 300_000))
	newRig(t, "").refused(protocol.InvalidParameter, "too many items", protocol.NewRequest(protocol.ReqHeartbeat, nil, []byte(body)))
}
