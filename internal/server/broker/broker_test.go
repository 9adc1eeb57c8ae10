package broker

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func TestAcknowledgedWorkSurvives(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings string
		stop     func(*rig)
	}{
		"close":      {"", func(r *rig) { require.NoError(r.t, r.broker.Close()) }},
		"crash":      {"", func(r *rig) { r.broker.Crash() }},
		"power loss": {"flushDiskType=SYNC_FLUSH", func(r *rig) { r.broker.Crash(); r.env.FS = r.disk.Crash() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.settings)
			var sends []<-chan *remoting.Command
			for i := range 300 {
				sends = append(sends, r.begin(sendRequest("orders", 1, strconv.Itoa(i))))
			}
			for _, response := range sends {
				require.Equal(t, protocol.Success, receive(t, response).Code)
			}
			r.commit("g", "orders", 1, 120)

			c.stop(r)
			r.start()
			records := r.records("orders", 1)
			require.Len(t, records, 300)
			for i, record := range records {
				require.Equal(t, strconv.Itoa(i), string(record.Body), "sends keep their order while their topic is being created")
			}
			require.EqualValues(t, 120, r.committed("g", "orders", 1))
			r.ok(protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: "g"})
			require.EqualValues(t, 300, r.send("orders", 1, "next").QueueOffset)
		})
	}
}
