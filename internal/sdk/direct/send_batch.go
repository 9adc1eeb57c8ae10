package direct

import (
	"cmp"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// These keep what a batch adds to an item within recordAllowance and the room that maxSentProperties leaves.
const (
	maxSharedKey = 512
	maxRegion    = 64
)

// batchProperties returns the properties of a batch's header, which a 4.9 broker puts over those of every item.
// A key that all items share does no harm there, and Apache's proxy needs it to let a batch into a FIFO topic.
func batchProperties(batch *transport.Outgoing) []byte {
	if len(batch.Message.ShardingKey) > maxSharedKey {
		return nil
	}
	return protocol.AppendProperty(nil, protocol.PropShardingKey, batch.Message.ShardingKey)
}

// brokerStamp is what Apache 5 adds to a single message and not to the items of a batch. Java's consumers trace no
// message that lacks the region, so items bring it along.
type brokerStamp struct {
	region     string
	traceOff   bool
	properties []byte
}

// learnStamp keeps what the topic's latest answer says.
func (t *topicSender) learnStamp(response *remoting.Command, receipt *transport.SendReceipt) {
	if response.Language == remoting.LanguageGo || response.Version < protocol.Version500 {
		return
	}
	if known := t.stamp.Load(); known != nil && known.region == receipt.Region && known.traceOff == receipt.TraceOff {
		return
	}
	stamp := &brokerStamp{region: receipt.Region, traceOff: receipt.TraceOff}
	if len(stamp.region) <= maxRegion && isText(stamp.region) {
		// A proxy answers with its own region, which is empty by default.
		stamp.properties = protocol.AppendProperty(nil, protocol.PropRegion, cmp.Or(stamp.region, protocol.DefaultRegion))
	}
	stamp.properties = protocol.AppendProperty(stamp.properties, protocol.PropTraceOn, strconv.FormatBool(!stamp.traceOff))
	t.stamp.Store(stamp)
}

func (t *topicSender) AppendItem(body []byte, out *transport.Outgoing) []byte {
	item := protocol.BatchItem{Body: out.Message.Body, Properties: out.Header}
	if stamp := t.stamp.Load(); stamp != nil {
		item.Properties = append(item.Properties, stamp.properties...)
		out.Header = item.Properties[:len(out.Header)] // keeps the grown buffer for the next message
	}
	return item.Append(body)
}
