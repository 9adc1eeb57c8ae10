package admin

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestBlockedHandlersAreFoundByWorkerOrByRest(t *testing.T) {
	now := time.Now()
	queue := func(id int) rocketmq.Queue { return rocketmq.Queue{Topic: "t", Broker: "b", ID: id} }
	view := groupView{name: "g", at: now, shared: true, members: []memberView{
		{id: "ours", info: RunningInfo{
			Workers: []Worker{{Name: "w1", Queue: queue(0), MessageID: "M", Busy: 2 * time.Minute}, {Queue: queue(1), Busy: time.Second}},
			Queues:  []HeldQueue{{Queue: queue(0), Buffered: 9, LastConsumedAt: now.Add(-time.Hour)}},
		}},
		{id: "java", info: RunningInfo{Queues: []HeldQueue{
			{Queue: queue(2), Buffered: 5, LastConsumedAt: now.Add(-time.Hour)},
			{Queue: queue(3), LastConsumedAt: now.Add(-time.Hour)},
		}}},
		{id: "frozen", err: errors.New("timed out")},
	}}
	findings := view.findings()
	require.Len(t, findings, 3)
	assert.Contains(t, findings[0].Detail, "w1 in ours has been handling message M (t/b/0, offset 0) for 2m0s")
	assert.Contains(t, findings[1].Detail, "java holds 5 messages of t/b/2 and has finished none for 1h0m0s")
	assert.Equal(t, MemberUnresponsive, findings[2].Kind)
}

func TestFullDisksAndMissingMastersAreFound(t *testing.T) {
	findings := diagnoseBrokers(
		replicaGroups{
			{BrokerData: protocol.BrokerData{BrokerName: "a", Addrs: map[int64]string{0: "a:1"}}},
			{BrokerData: protocol.BrokerData{BrokerName: "b", Addrs: map[int64]string{1: "b:1"}}},
		},
		[]BrokerStats{{Broker: Broker{Name: "a"}, DiskUsed: 0.87}, {Broker: Broker{Name: "b"}, DiskUsed: 0.5}})
	require.Len(t, findings, 2)
	assert.Equal(t, []FindingKind{BrokerWithoutMaster, DiskNearlyFull}, []FindingKind{findings[0].Kind, findings[1].Kind})
	assert.Equal(t, []string{"b", "a"}, []string{findings[0].Broker, findings[1].Broker})
}
