package featuretest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// delivery is a popped message as a client sees it.
type delivery struct {
	protocol.Record
	protocol.Popped
}

type popOption func(*protocol.PopRequest)

func atMost(n int32) popOption { return func(h *protocol.PopRequest) { h.MaxMessages = n } }

func waiting(h *protocol.PopRequest) { h.PollMillis = 25_000 }

func ordered(attempt string) popOption {
	return func(h *protocol.PopRequest) { h.Ordered, h.AttemptID = true, attempt }
}

func filtered(kind, expression string) popOption {
	return func(h *protocol.PopRequest) { h.ExpressionType, h.Expression = kind, expression }
}

// popRequest asks for all of "orders", invisible for an hour, without waiting.
func popRequest(options ...popOption) *remoting.Command {
	header := protocol.PopRequest{Group: group, Topic: topic, QueueID: protocol.AllQueues, MaxMessages: 32, InvisibleMillis: time.Hour.Milliseconds()}
	for _, option := range options {
		option(&header)
	}
	return protocol.NewRequest(protocol.ReqPop, &header, nil)
}

func (r *rig) pop(options ...popOption) []delivery {
	r.t.Helper()
	return r.popped(r.begin(popRequest(options...))())
}

func (r *rig) popped(response *remoting.Command) (deliveries []delivery) {
	r.t.Helper()
	if response.Code == protocol.PollingTimeout {
		return nil
	}
	require.Equal(r.t, protocol.Success, response.Code, response.Remark)
	var header protocol.PopResponse
	require.NoError(r.t, protocol.DecodeHeader(response, &header))
	records := r.decode(response.Body)
	receipts, err := header.Receipts(r.config.BrokerName, records)
	require.NoError(r.t, err)
	for i, record := range records {
		deliveries = append(deliveries, delivery{record, receipts[i]})
	}
	return deliveries
}

// pops checks that a pop returns exactly these bodies, waiting if it expects any.
func (r *rig) pops(want []string, options ...popOption) []delivery {
	r.t.Helper()
	if len(want) > 0 {
		options = append(options, waiting)
	}
	deliveries := r.pop(options...)
	require.Equal(r.t, want, bodies(deliveries))
	return deliveries
}

func bodies(deliveries []delivery) (list []string) {
	for _, d := range deliveries {
		list = append(list, string(d.Body))
	}
	return list
}

func these(bodies ...string) []string { return bodies }

func (r *rig) sendAll(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.send(message{body: body})
	}
}

func ackRequest(receipt protocol.Receipt) *remoting.Command {
	return protocol.NewRequest(protocol.ReqAck, &protocol.AckRequest{
		Group: group, Topic: receipt.Source.Topic(group, topic), QueueID: receipt.QueueID, Offset: receipt.Offset, Receipt: receipt.String(),
	}, nil)
}

func (r *rig) ack(deliveries ...delivery) {
	r.t.Helper()
	for _, d := range deliveries {
		r.expect(protocol.Success, ackRequest(d.Receipt))
	}
}

func batchAckRequest(deliveries ...delivery) *remoting.Command {
	var body protocol.BatchAck
	for i, d := range deliveries {
		if i == 0 || d.Receipt.QueueID != deliveries[i-1].Receipt.QueueID || d.Receipt.Source != deliveries[i-1].Receipt.Source {
			body.Acks = append(body.Acks, protocol.NewAckSet(group, topic, d.Receipt))
		}
		body.Acks[len(body.Acks)-1].Add(d.Receipt.Offset)
	}
	return protocol.NewRequest(protocol.ReqBatchAck, nil, protocol.EncodeBody(body))
}

func changeRequest(receipt protocol.Receipt, invisible time.Duration, suspend bool) *remoting.Command {
	return protocol.NewRequest(protocol.ReqChangeInvisible, &protocol.ChangeInvisibleRequest{
		Group: group, Topic: receipt.Source.Topic(group, topic), QueueID: receipt.QueueID, Offset: receipt.Offset, Receipt: receipt.String(),
		InvisibleMillis: invisible.Milliseconds(), Suspend: suspend,
	}, nil)
}

// change returns the delivery with its new receipt.
func (r *rig) change(d delivery, invisible time.Duration, suspend bool) delivery {
	r.t.Helper()
	var response protocol.ChangeInvisibleResponse
	require.NoError(r.t, protocol.DecodeHeader(r.expect(protocol.Success, changeRequest(d.Receipt, invisible, suspend)), &response))
	d.Receipt = d.Receipt.Renewed(&response)
	return d
}

func (r *rig) groupOffset(queue int32) int64 {
	r.t.Helper()
	return r.offset(protocol.ReqQueryOffset, &protocol.QueryOffsetRequest{Group: group, Topic: topic, QueueID: queue, OnlyStored: true})
}

func (r *rig) resetTo(offset int64) {
	r.t.Helper()
	r.ok(protocol.ReqResetOffsets, &protocol.ResetOffsetsRequest{Topic: topic, Group: group, QueueID: 0, Offset: offset}, nil)
}
