package instance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// replicaWait is how long a commit waits to connect to a replica, which it then leaves out until that answers again.
const replicaWait = 500 * time.Millisecond

// askQueue sends a request to a queue's master or, if it has none, to a replica.
func (in *MQClientInstance) askQueue(ctx context.Context, q protocol.Queue, code int32, header protocol.Header) (*remoting.Command, error) {
	addr, _, err := in.Reader(ctx, q)
	if err != nil {
		return nil, err
	}
	response, err := in.Do(ctx, addr, protocol.NewRequest(code, header, nil))
	if errors.Is(err, &remoting.ResponseError{Code: protocol.NotLeaderForQueue}) {
		in.Suspect(q.Topic)
	}
	return response, err
}

func (in *MQClientInstance) askOffset(ctx context.Context, q protocol.Queue, code int32, header protocol.Header) (int64, error) {
	var answer protocol.OffsetResponse
	response, err := in.askQueue(ctx, q, code, header)
	if err == nil {
		err = protocol.DecodeHeader(response, &answer)
	}
	return answer.Offset, err
}

// ConsumerOffset returns a group's stored offset. A 4.9 broker can answer 0 where there is none.
func (in *MQClientInstance) ConsumerOffset(ctx context.Context, group string, q protocol.Queue) (offset int64, found bool, err error) {
	header := &protocol.QueryOffsetRequest{Group: group, Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName, OnlyStored: true}
	offset, err = in.askOffset(ctx, q, protocol.ReqQueryOffset, header)
	if errors.Is(err, &remoting.ResponseError{Code: protocol.QueryNotFound}) {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// CommitOffset stores a group's offset and waits for the answer. It then tells the queue's replicas, without waiting:
// Apache's copy offsets only every 10 s, and on 5.5.0 not at all, so a failover would repeat or skip a whole backlog.
func (in *MQClientInstance) CommitOffset(ctx context.Context, group string, q protocol.Queue, offset int64) error {
	header := &protocol.CommitOffsetRequest{Group: group, Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName, Offset: offset}
	if _, err := in.askQueue(ctx, q, protocol.ReqCommitOffset, header); err != nil {
		return err
	}
	for _, addr := range in.CachedRoute(q.Topic).replicas(q) {
		if !in.Unreachable(addr) {
			ctx, cancel := context.WithTimeout(ctx, 2*replicaWait)
			_ = in.OnewayWithin(ctx, addr, protocol.NewRequest(protocol.ReqCommitOffset, header, nil), replicaWait) // The next commit makes up for it.
			cancel()
		}
	}
	return nil
}

func (in *MQClientInstance) MinOffset(ctx context.Context, q protocol.Queue) (int64, error) {
	return in.askOffset(ctx, q, protocol.ReqMinOffset, &protocol.QueueRequest{Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName})
}

func (in *MQClientInstance) MaxOffset(ctx context.Context, q protocol.Queue) (int64, error) {
	return in.askOffset(ctx, q, protocol.ReqMaxOffset, &protocol.QueueRequest{Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName})
}

// OffsetAt returns the offset of the first message stored at or after t. A 4.9 broker gives the nearest on either side.
func (in *MQClientInstance) OffsetAt(ctx context.Context, q protocol.Queue, t time.Time) (int64, error) {
	header := &protocol.OffsetAtTimeRequest{Topic: q.Topic, QueueID: q.ID, BrokerName: q.BrokerName, Time: t.UnixMilli()}
	return in.askOffset(ctx, q, protocol.ReqOffsetAtTime, header)
}

// SendRaw stores one message for a consumer's own purposes, such as a retry. It makes one attempt.
func (in *MQClientInstance) SendRaw(ctx context.Context, addr string, header *protocol.SendRequest, body []byte) error {
	request := protocol.NewRequest(protocol.ReqSendV2, nil, body)
	complete := *header
	if len(complete.DefaultTopic) == 0 {
		complete.DefaultTopic = []byte(protocol.TemplateTopic)
	}
	complete.DefaultTopicQueues = cmp.Or(complete.DefaultTopicQueues, 1)
	complete.Encode(&request.Fields)
	response, err := in.Call(ctx, addr, request)
	if err != nil || IsStored(response.Code) {
		return err
	}
	return in.Refusal(addr, response)
}

// IsStored reports whether the answer to a send means that the master has the message.
func IsStored(code int32) bool {
	switch code {
	case protocol.Success, protocol.FlushDiskTimeout, protocol.SlaveNotAvailable, protocol.FlushSlaveTimeout:
		return true
	}
	return false
}
