package direct

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestOnlyAMasterMovesAnOffsetAndNeverPastUnreadMessages(t *testing.T) {
	t.Parallel()
	const moved, again = protocol.PullOffsetMoved, protocol.PullRetryImmediately
	for name, c := range map[string]struct {
		code          int32
		remark        string
		replica       bool
		offset, named int64
		status        transport.PullStatus
		next          int64
	}{
		"expired":                      {moved, "OFFSET_TOO_SMALL", false, 3, 10, transport.Expired, 10},
		"past the end":                 {moved, "OFFSET_OVERFLOW_BADLY", false, 30, 20, transport.PastEnd, 10},
		"past the end, sent to 0":      {moved, "OFFSET_OVERFLOW_BADLY", false, 30, 0, transport.PastEnd, 10},
		"reset":                        {moved, resetRemark, false, 15, 12, transport.Reset, 12},
		"reset of an expired position": {moved, resetRemark, false, 3, 20, transport.Reset, 20},
		"replica that is behind":       {moved, "OFFSET_OVERFLOW_BADLY", true, 30, 20, transport.NoNew, 30},
		"replica that will not read":   {again, "", true, 15, 0, transport.NoNew, 15},
		"filtered":                     {again, "", false, 15, 18, transport.NoMatch, 18},
	} {
		result := pullResult{Pulled: transport.Pulled{FromReplica: c.replica}}
		header := protocol.PullResponse{NextOffset: c.named, MinOffset: 10, MaxOffset: 20}
		result.interpret("", requestFrom(c.offset), instance.PullResult{Code: c.code, Remark: c.remark, Header: header})
		assert.Equal(t, c.status, result.Status, name)
		assert.Equal(t, c.next, result.Next, name)
	}
}

func records(offsets ...int64) (body []byte) {
	for _, offset := range offsets {
		body = (&protocol.Record{QueueOffset: offset, Topic: []byte("T"), Body: []byte("x")}).Append(body)
	}
	return body
}

func pulled(body []byte, from, next int64) (result pullResult) {
	result.interpret("", requestFrom(from), instance.PullResult{Header: protocol.PullResponse{NextOffset: next, MaxOffset: next}, Body: body})
	return result
}

func TestRecordsBehindLostFramingArePulledAgain(t *testing.T) {
	t.Parallel()
	body := records(5, 6, 7)
	body[len(records(5))+4] ^= 0xff // the magic of the second
	result := pulled(body, 5, 8)
	require.Len(t, result.Deliveries, 1)
	require.Len(t, result.Undecodable, 1)
	assert.EqualValues(t, 6, result.Undecodable[0].Offset)
	assert.EqualValues(t, 7, result.Next)
}

func FuzzEveryOffsetThatIsPassedIsAccountedFor(f *testing.F) {
	f.Add(4, byte(1))
	f.Add(len(records(5))+84, byte(0x7f))
	f.Fuzz(func(t *testing.T, at int, flip byte) {
		body := records(5, 6, 7)
		if at < 0 || at >= len(body) {
			return
		}
		within := at % len(records(5))
		if within < 4 || within >= protocol.RecordQueueOffsetAt && within < protocol.RecordLogOffsetAt {
			return // A wrong size or offset can look valid.
		}
		body[at] ^= flip
		result := pulled(body, 5, 8)
		assert.EqualValues(t, result.Next-5, len(result.Deliveries)+len(result.Undecodable))
	})
}

func TestAWrongNextOffsetNeverRepeatsWhatWasFound(t *testing.T) {
	t.Parallel()
	assert.EqualValues(t, 7, pulled(records(5, 6), 5, 0).Next)
}

func requestFrom(offset int64) (request pullRequest) {
	request.Queue, request.Offset = rocketmq.Queue{Topic: "T", Broker: "b"}, offset
	return request
}
