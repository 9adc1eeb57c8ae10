package protocol

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJavaHash(t *testing.T) {
	for text, want := range map[string]int32{"": 0, "TagA": 2598919, "order-created": -392709271, "中": 20013, "😀": 1772899} {
		assert.Equal(t, want, JavaHash(text), text)
	}
}

func TestParseTags(t *testing.T) {
	assert.Equal(t, []string{"a", "b c"}, ParseTags(" b c|| a ||||a"))
	assert.Empty(t, ParseTags("*"))
}

func TestPropertiesReadAsJavaReadsThem(t *testing.T) {
	const text = "a\x011\x02empty\x01\x02\x01nameless\x02bare\x02b\x01x\x01y\x02a\x012"
	assert.Equal(t, map[string]string{"a": "2", "b": "x\x01y"}, maps.Collect(Properties(text)))
	assert.Equal(t, "2", Property(text, "a"))
	assert.Equal(t, "a\x011\x02b\x012\x02", string(AppendProperty([]byte("a\x011"), "b", "2")))
	assert.Equal(t, "b\x01x\x01y\x02", string(AppendPropertiesExcept(nil, text, "a")))
}

func TestKeysDifferWithinOneMillisecondAndHoldTheTime(t *testing.T) {
	keys, now, seen := NewKeyGenerator(), time.Date(2026, 3, 1, 0, 0, 1, 0, time.UTC), map[string]bool{}
	for range 70_000 {
		seen[string(keys.Append(nil, now))] = true
	}
	assert.Len(t, seen, 70_000)
	key := string(keys.Append(nil, now))
	assert.Equal(t, "000003E8", key[20:28])
	_, _, err := ParseOffsetID(key)
	assert.Error(t, err, "a key must not pass for an offset id")
}

func TestNamespace(t *testing.T) {
	const ns Namespace = "ns"
	for bare, wire := range map[string]string{"T": "ns%T", "nsT": "ns%nsT", "%RETRY%g": "%RETRY%ns%g", "%DLQ%g": "%DLQ%ns%g", TraceTopic: TraceTopic} {
		assert.Equal(t, wire, ns.Wrap(bare))
		assert.Equal(t, wire, ns.Wrap(wire))
		assert.Equal(t, bare, ns.Unwrap(wire))
		assert.Equal(t, bare, Namespace("").Wrap(bare))
	}
}

func TestBadNamesSayWhy(t *testing.T) {
	require.NoError(t, CheckTopic(RetryTopic(strings.Repeat("g", 200))))
	assert.ErrorContains(t, CheckTopic(strings.Repeat("t", 128)), "the limit is 127")
	assert.ErrorContains(t, CheckTopic("a.b"), `holds '.'`)
	assert.ErrorContains(t, CheckGroup(""), "empty")
}

func TestVersionName(t *testing.T) {
	for version, want := range map[int16]string{393: "V4_9_0", 407: "V4_9_7", 412: "V5_0_0_SNAPSHOT", 477: "V5_3_2", 513: "V5_5_0", 317: "release 317"} {
		assert.Equal(t, want, VersionName(version))
	}
}

func TestDamageInsideARecordLeavesTheNextReadable(t *testing.T) {
	first := (&Record{QueueOffset: 7, Topic: []byte("T"), Body: []byte("a")}).Append(nil)
	first[84] = 0x7F // the body's length
	var r Record
	rest, err := r.Decode((&Record{QueueOffset: 8, Topic: []byte("T")}).Append(first))
	require.ErrorIs(t, err, ErrMalformedRecord)
	assert.EqualValues(t, 7, r.QueueOffset)
	_, err = r.Decode(rest)
	require.NoError(t, err)
	assert.EqualValues(t, 8, r.QueueOffset)
}

func TestPopBatchesBecomeReceipts(t *testing.T) {
	h := PopResponse{PopTime: 5, InvisibleMillis: 60000, ReviveQueue: OrderedReviveQueue}
	h.SetBatches([]PopBatch{{QueueID: 3, StartOffset: 40, Offsets: []int64{41, 44}, Repeats: []int32{2, 0}}})
	assert.Equal(t, []string{"0 3 40", "0 3 41,44", "0 3 0;0 qo3%41 2"}, []string{h.StartOffsets, h.MessageOffsets, h.OrderCounts})
	popped, err := h.Receipts("b", []Record{{QueueID: 3, QueueOffset: 41}, {QueueID: 3, QueueOffset: 44}})
	require.NoError(t, err)
	assert.Equal(t, "40 5 60000 999 0 b 3 44", popped[1].Receipt.String())
	assert.Equal(t, []int32{2, 0}, []int32{popped[0].Repeats, popped[1].Repeats})

	set := NewAckSet("g", "T", popped[1].Receipt)
	require.True(t, set.Add(44))
	require.False(t, set.Add(39))
	want := popped[1].Receipt
	want.BrokerName = ""
	assert.Equal(t, []Receipt{want}, slices.Collect(set.Receipts()))
}
