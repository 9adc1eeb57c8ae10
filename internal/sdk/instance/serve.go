package instance

import (
	"context"
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Reply is a message that a broker pushed in answer to a request.
type Reply struct {
	Header protocol.PushReplyRequest
	Body   []byte
}

// AwaitReply returns a channel that gets the first reply with the correlation id, until forget is called.
func (in *MQClientInstance) AwaitReply(correlationID string) (reply <-chan Reply, forget func()) {
	replies := make(chan Reply, 1)
	in.replies.Store(correlationID, replies)
	return replies, func() { in.replies.Delete(correlationID) }
}

// serve answers a request from a broker.
func (in *MQClientInstance) serve(ctx context.Context, conn *remoting.Conn, request *remoting.Command) *remoting.Command {
	var body []byte
	var err error
	supported := true
	panicked := syncx.Guard(func() {
		switch request.Code {
		case protocol.ReqMembersChanged:
			err = in.serveMembersChanged(request)
		case protocol.ReqCheckTransaction:
			err = in.serveCheckTransaction(ctx, conn.Addr(), request)
		case protocol.ReqPushReply:
			err = in.servePushReply(request)
		case protocol.ReqResetClientOffsets:
			err = in.serveResetOffsets(request)
		case protocol.ReqReportOffsets:
			body, err = in.serveReportOffsets(request)
		case protocol.ReqRunningInfo:
			body, err = in.serveRunningInfo(ctx, request)
		case protocol.ReqConsumeDirectly:
			body, err = in.serveConsumeDirectly(ctx, request)
		default:
			supported = false
		}
	})
	if panicked != nil {
		err = panicked
	}
	if !supported {
		return protocol.Refusal(protocol.NotSupported, "request code %d not supported", request.Code)
	}
	if err != nil {
		in.Log().WithError(err).WithField("address", conn.Addr()).Warnf("could not serve request %d of a broker", request.Code)
		return protocol.Refusal(protocol.SystemError, "%v", err)
	}
	return protocol.NewResponse(protocol.Success, nil, body)
}

// memberFor decodes header, of which group is a field, and returns that group's consumer.
func (in *MQClientInstance) memberFor(request *remoting.Command, header protocol.Header, group *string) (Consumer, error) {
	if err := protocol.DecodeHeader(request, header); err != nil {
		return nil, err
	}
	if consumer := in.groups.consumer(*group); consumer != nil {
		return consumer, nil
	}
	return nil, fmt.Errorf("client %s has no consumer of group %q", in.ClientID(), *group)
}

func (in *MQClientInstance) serveMembersChanged(request *remoting.Command) error {
	var header protocol.GroupRequest
	err := protocol.DecodeHeader(request, &header)
	if consumer := in.groups.consumer(header.Group); consumer != nil {
		consumer.Rebalance()
	}
	return err
}

func (in *MQClientInstance) serveCheckTransaction(ctx context.Context, addr string, request *remoting.Command) error {
	var header protocol.CheckTransactionRequest
	if err := protocol.DecodeHeader(request, &header); err != nil {
		return err
	}
	var record protocol.Record
	if _, err := record.Decode(request.Body); err != nil {
		return err
	}
	group := string(protocol.Property(record.Properties, protocol.PropProducerGroup))
	check := in.groups.checker(group)
	if check == nil {
		return fmt.Errorf("no transactional producer of group %q is running here", group)
	}
	check(ctx, addr, &header, request.Body)
	return nil
}

func (in *MQClientInstance) servePushReply(request *remoting.Command) error {
	reply := Reply{Body: request.Body}
	if err := protocol.DecodeHeader(request, &reply.Header); err != nil {
		return err
	}
	// A reply that comes too late is no fault of the responder's.
	if waiter, ok := in.replies.LoadAndDelete(protocol.Property(reply.Header.Properties, protocol.PropCorrelationID)); ok {
		waiter.(chan Reply) <- reply
	}
	return nil
}

func (in *MQClientInstance) serveResetOffsets(request *remoting.Command) error {
	var header protocol.TopicGroupRequest
	consumer, err := in.memberFor(request, &header, &header.Group)
	if err != nil {
		return err
	}
	var table protocol.OffsetTable
	if err := protocol.DecodeBody(request.Body, &table); err != nil {
		return err
	}
	consumer.ResetOffsets(table.Offsets)
	return nil
}

func (in *MQClientInstance) serveReportOffsets(request *remoting.Command) ([]byte, error) {
	var header protocol.TopicGroupRequest
	consumer, err := in.memberFor(request, &header, &header.Group)
	if err != nil {
		return nil, err
	}
	return protocol.EncodeBody(protocol.ReportedOffsets{Offsets: consumer.Offsets(header.Topic)}), nil
}

func (in *MQClientInstance) serveRunningInfo(ctx context.Context, request *remoting.Command) ([]byte, error) {
	var header protocol.RunningInfoRequest
	consumer, err := in.memberFor(request, &header, &header.Group)
	if err != nil {
		return nil, err
	}
	return protocol.EncodeBody(*consumer.RunningInfo(ctx, header.Stacks)), nil
}

func (in *MQClientInstance) serveConsumeDirectly(ctx context.Context, request *remoting.Command) ([]byte, error) {
	var header protocol.ConsumeDirectlyRequest
	consumer, err := in.memberFor(request, &header, &header.Group)
	if err != nil {
		return nil, err
	}
	result, err := consumer.ConsumeDirectly(ctx, header.BrokerName, request.Body)
	if err != nil {
		return nil, err
	}
	return protocol.EncodeBody(*result), nil
}
