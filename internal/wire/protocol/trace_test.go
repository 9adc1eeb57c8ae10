package protocol

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func encodeTrace(records []TraceRecord) string {
	var body []byte
	for i := range records {
		body = records[i].Append(body)
	}
	return string(body)
}

func TestRecordedTracesDecodeAndJavasAreWrittenAlike(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.Trace != nil }, func(t *testing.T, v *vector) {
		records, err := DecodeTrace(string(v.cmd.Body))
		require.NoError(t, err)
		require.Len(t, records, len(v.Expect.Trace))
		for i, fields := range v.Expect.Trace {
			require.EqualValues(t, fields[0], records[i].Type)
			require.Contains(t, v.Expect.Properties[PropKeys], records[i].MessageID)
			require.Greater(t, records[i].Time, int64(1e12))
		}
		if strings.HasPrefix(v.Client, "java") {
			require.Equal(t, string(v.cmd.Body), encodeTrace(records))
		}
	})
}

func TestTraceFieldsLandWhereTheyBelong(t *testing.T) {
	for text, want := range map[string]TraceRecord{
		"Pub|1|r|g|t|id|tag|k1 k2|b:1|5|20|3|off|true|host": {
			Type: TracePub, Time: 1, Region: "r", Group: "g", Topic: "t", MessageID: "id", Tag: "tag", Keys: "k1 k2", StoreHost: "b:1",
			BodyLength: 5, CostMillis: 20, MessageType: TraceDelayedMessage, OffsetID: "off", Success: true, ClientHost: "host",
		},
		"SubBefore|1|null|g|req|id|2|null": {Type: TraceSubBefore, Time: 1, Group: "g", RequestID: "req", MessageID: "id", Retries: 2},
		"SubAfter|req|id|7|false|k|1|9|g|later": {
			Type: TraceSubAfter, RequestID: "req", MessageID: "id", CostMillis: 7, Keys: "k", Result: TraceTimedOut, Time: 9, Group: "g",
		},
		"SubAfter|req|id|7|true|k|0": {Type: TraceSubAfter, RequestID: "req", MessageID: "id", CostMillis: 7, Success: true, Keys: "k"},
		"EndTransaction|1|r|g|t|id|tag|k|b:1|2|tx|UNKNOW|true": {
			Type: TraceEndTransaction, Time: 1, Region: "r", Group: "g", Topic: "t", MessageID: "id", Tag: "tag", Keys: "k", StoreHost: "b:1",
			MessageType: TraceCommittedMessage, TransactionID: "tx", State: TraceUnknown, FromCheck: true,
		},
		"Recall|1|r|g|t|id|true": {Type: TraceRecall, Time: 1, Region: "r", Group: "g", Topic: "t", MessageID: "id", Success: true},
	} {
		got, err := DecodeTrace(strings.ReplaceAll(text, "|", traceField) + traceEnd)
		require.NoError(t, err)
		require.Equal(t, []TraceRecord{want}, got)
	}
}

func TestBadTraceRecordCostsOnlyItself(t *testing.T) {
	good := TraceRecord{Type: TraceRecall, MessageID: "a\x01b\x02c"}
	records, err := DecodeTrace("Pub\x011\x02Future\x01x\x02Recall\x01soon\x01\x01\x01\x01\x01true\x02" + string(good.Append(nil)))
	require.EqualError(t, err, "a Pub trace record: it has 1 fields of 13")
	require.Equal(t, []TraceRecord{{Type: TraceRecall, MessageID: "a b c"}}, records)
}

func FuzzTrace(f *testing.F) {
	seed(f, func(v *vector) []byte {
		if v.Expect.Trace == nil {
			return nil
		}
		return v.cmd.Body
	})
	f.Fuzz(func(t *testing.T, body []byte) {
		records, _ := DecodeTrace(string(body))
		again, err := DecodeTrace(encodeTrace(records))
		require.NoError(t, err)
		for i := range records {
			records[i].ClientHost = ""
		}
		require.Equal(t, records, again)
	})
}
