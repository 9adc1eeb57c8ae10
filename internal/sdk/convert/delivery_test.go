package convert

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// record takes properties as "name=value;...".
func record(offset int64, topic, properties string, sysFlag int32, body []byte) []byte {
	return (&protocol.Record{
		QueueID: 3, QueueOffset: offset, LogOffset: 256, SysFlag: sysFlag, StoreHost: netip.MustParseAddrPort("127.0.0.1:10911"),
		Topic: []byte(topic), Body: body, Properties: []byte(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(properties)),
	}).Append(nil)
}

func TestARetryLooksLikeItsFirstCopy(t *testing.T) {
	const properties = "RETRY_TOPIC=ns%orders;ORIGIN_MESSAGE_ID=first;DELAY=3;TAGS=paid;KEYS=a  b ;SHARDING_KEY=k;mine=1"
	got, err := Deliveries("ns", "b", record(5, "%RETRY%ns%billing", properties, 0, []byte("x")))
	require.NoError(t, err)
	d := &got[0]
	require.Equal(t, rocketmq.Message{
		Topic: "orders", Tag: "paid", Keys: []string{"a", "b"}, ShardingKey: "k", Properties: map[string]string{"mine": "1"}, Body: []byte("x"),
	}, d.Message)
	require.Equal(t, rocketmq.Queue{Topic: "%RETRY%billing", Broker: "b", ID: 3}, d.Queue)
	require.Equal(t, "first", d.ID)
	require.Equal(t, "3", d.SystemProperty("DELAY"))
	require.Equal(t, "7F00000100002A9F0000000000000100", d.OffsetID())
}

func TestAnInnerBatchIsUnwrapped(t *testing.T) {
	items := (&protocol.BatchItem{Body: []byte("one"), Properties: []byte("UNIQ_KEY\x01id")}).Append(nil)
	items = (&protocol.BatchItem{Body: []byte("two")}).Append(items)
	got, err := Deliveries("", "b", record(5, "t", "", protocol.SysFlagNeedUnwrap|protocol.SysFlagInnerBatch, items))
	require.NoError(t, err)
	require.Len(t, got, 2)
	require.Equal(t, "id", got[0].ID)
	require.Equal(t, "two", string(got[1].Body))
	require.EqualValues(t, 6, got[1].Offset)
}

func TestABadRecordIsNamedAndTheRestKept(t *testing.T) {
	good := record(1, "t", "", 0, []byte("x"))
	bad := record(2, "t", "", int32(compress.Zlib), []byte("not zlib"))
	got, err := Deliveries("", "b", append(append(good[:len(good):len(good)], bad...), good...))
	var problem *RecordError
	require.ErrorAs(t, err, &problem)
	require.Len(t, got, 1)
	require.EqualValues(t, 2, problem.Offset)
	require.Equal(t, good, problem.Rest)

	_, err = Deliveries("", "b", good[:len(good)-1])
	require.ErrorAs(t, err, &problem)
	require.EqualValues(t, -1, problem.Offset)
}

func TestAllocationsDoNotGrowWithPlainMessages(t *testing.T) {
	records := []byte(strings.Repeat(string(record(1, "orders", "UNIQ_KEY=id;TAGS=a;CLUSTER=c", 0, []byte("x"))), 32))
	require.LessOrEqual(t, testing.AllocsPerRun(10, func() { _, _ = Deliveries("", "b", records) }), 4.0)
}

func FuzzDeliveries(f *testing.F) {
	f.Add(record(1, "%RETRY%ns%g", "RETRY_TOPIC=ns%t;_SYS_MSG_PRIORITY_=0;KEYS=a b", 0, []byte("x")))
	f.Add(record(1, "t", "", protocol.SysFlagNeedUnwrap, (&protocol.BatchItem{Body: []byte("x")}).Append(nil)))
	f.Fuzz(func(t *testing.T, records []byte) {
		got, _ := Deliveries("ns", "b", records)
		for i := range got {
			require.NotEmpty(t, got[i].ID)
		}
	})
}
