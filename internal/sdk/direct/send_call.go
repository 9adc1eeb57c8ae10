package direct

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// priorityVersion is 5.4.0, the first release with priority messages.
const priorityVersion = 493

// sendCall is pooled with its buffers, so that a send allocates only its ids.
type sendCall struct {
	request, response remoting.Command
	region            string // of the last answer, which the next nearly always repeats
}

func (t *topicSender) Send(ctx context.Context, m *transport.Outgoing, to transport.SendTarget, timeout time.Duration, receipt *transport.SendReceipt) error {
	if protocol.IsStaticBrokerName(to.Broker) {
		var err error
		if to.Addr, err = t.in.Master(ctx, protocol.Queue{Topic: t.wire, BrokerName: to.Broker, ID: int32(to.QueueID)}); err != nil {
			return &transport.Error{Err: err, Failure: transport.Misrouted}
		}
	}
	if kind := m.Purpose.Kind; (kind == transport.SendRequest || kind == transport.SendReply) && t.in.IsProxy(to.Addr) {
		return &transport.Error{Err: instance.NotThroughProxy(to.Addr, "request-reply", "a client with the NameServers' address, or a topic of your own for the replies")}
	}
	timeout, err := t.checkVersion(ctx, &m.Message, to.Addr, timeout)
	if err != nil {
		return err
	}
	call := t.sender.calls.Get().(*sendCall)
	defer func() {
		call.request.Body, call.response.Body = nil, nil
		t.sender.calls.Put(call)
	}()
	t.buildRequest(&call.request, m, to)
	if m.Purpose.Kind == transport.SendOneway && !t.in.IsProxy(to.Addr) { // A proxy would drop it in silence for its type.
		return t.sendOneway(ctx, to.Addr, &call.request, timeout)
	}
	began := time.Since(m.BornAt)
	err = t.in.CallInto(ctx, to.Addr, &call.request, &call.response, timeout)
	if err != nil && errors.Is(err, remoting.ErrNotSent) && !errors.Is(err, context.DeadlineExceeded) && t.in.IsProxy(to.Addr) {
		t.awaitOtherProxy(ctx, timeout/2)
	}
	if err == nil && call.response.Code != protocol.Success && t.learnKeyName(m, &call.response) {
		t.buildRequest(&call.request, m, to)
		err = t.in.CallInto(ctx, to.Addr, &call.request, &call.response, max(timeout+began-time.Since(m.BornAt), 1))
	}
	if err != nil {
		return &transport.Error{Err: err, Failure: transport.Unreachable, MayHaveApplied: !errors.Is(err, remoting.ErrNotSent)}
	}
	if !instance.IsStored(call.response.Code) {
		return t.refusal(m.Purpose.Kind, to.Addr, &call.response)
	}
	if err := t.readReceipt(call, m, to, receipt); err != nil && m.Purpose.Kind != transport.SendReply {
		return &transport.Error{Err: fmt.Errorf("answer of %s: %w", to.Addr, err), MayHaveApplied: true}
	}
	if err := protocol.ResponseErr(&call.response, to.Addr); err != nil {
		return &transport.Error{Err: fmt.Errorf("%w: %w", rocketmq.ErrNotDurable, err), MayHaveApplied: true}
	}
	return nil
}

// checkVersion refuses a broker that would take the message and ignore its timer or priority. It returns what is left of timeout.
func (t *topicSender) checkVersion(ctx context.Context, m *rocketmq.Message, addr string, timeout time.Duration) (time.Duration, error) {
	var feature string
	needed := protocol.Version500
	switch {
	case m.Delay != 0:
		feature = "Delay"
	case !m.DeliverAt.IsZero():
		feature = "DeliverAt"
	case m.Priority != 0:
		feature, needed = "Priority", priorityVersion
	default:
		return timeout, nil
	}
	start := time.Now()
	version, err := t.in.BrokerVersionWithin(ctx, addr, timeout)
	if err != nil {
		return 0, &transport.Error{Err: err, Failure: transport.Unreachable}
	}
	if version < needed {
		return 0, &transport.Error{Failure: transport.RefusedHere, Err: fmt.Errorf("%w: %s needs RocketMQ %s, and %s runs %s",
			rocketmq.ErrUnsupported, feature, protocol.VersionName(needed), addr, protocol.VersionName(version))}
	}
	return max(timeout-time.Since(start), 1), nil
}

func (t *topicSender) buildRequest(request *remoting.Command, m *transport.Outgoing, to transport.SendTarget) {
	header := protocol.SendRequest{
		ProducerGroup: []byte(t.sender.group), Topic: []byte(t.wire), BrokerName: []byte(to.Broker), QueueID: int32(to.QueueID),
		DefaultTopic: []byte(protocol.TemplateTopic), DefaultTopicQueues: createdQueues,
		SysFlag: m.Flags, BornTime: m.BornAt.UnixMilli(), Properties: t.headerProperties(m), MaxReconsumeTimes: protocol.Absent,
	}
	code := protocol.ReqSendV2
	switch {
	case m.Items > 0:
		code, header.Batch = protocol.ReqSendBatch, true
	case m.Purpose.Kind == transport.SendHalf:
		header.SysFlag |= protocol.SysFlagPrepared
	case m.Purpose.Kind == transport.SendReply:
		code, header.Topic = protocol.ReqSendReplyV2, []byte(m.Purpose.Request.SystemProperty(protocol.PropCluster)+protocol.ReplyTopicSuffix)
	}
	if t.sender.config.Idempotent {
		header.IdempotencyToken = m.Token[:]
	}
	request.Code, request.Body = code, m.Message.Body
	request.Language, request.Version, request.Encoding = remoting.LanguageGo, protocol.Version, remoting.Binary
	request.Fields.Reset()
	header.Encode(&request.Fields)
}

func (t *topicSender) sendOneway(ctx context.Context, addr string, request *remoting.Command, timeout time.Duration) error {
	if err := t.in.OnewayWithin(ctx, addr, request, timeout); err != nil {
		return &transport.Error{Err: err, Failure: transport.Unreachable}
	}
	if _, known := t.sender.oneways.Load(addr); !known {
		t.sender.oneways.Store(addr, struct{}{})
	}
	return nil
}

func (t *topicSender) readReceipt(call *sendCall, m *transport.Outgoing, to transport.SendTarget, r *transport.SendReceipt) (err error) {
	var answer protocol.SendResponse
	if err := answer.Decode(&call.response.Fields); err != nil {
		return err
	}
	if call.region != string(answer.Region) {
		call.region = string(answer.Region)
	}
	r.QueueID, r.Offset, r.RecallHandle = int(answer.QueueID), answer.QueueOffset, string(answer.RecallHandle)
	r.Region, r.TraceOff = call.region, answer.TraceOff
	t.learnStamp(&call.response, r)
	if m.Items > 0 {
		r.ItemOffsetIDs = strings.Split(string(answer.OffsetIDs), ",")
		return nil
	}
	ids := string(m.ID[:]) + string(answer.OffsetIDs) // One allocation holds both.
	r.ID, r.OffsetID = ids[:len(m.ID)], ids[len(m.ID):]
	if m.Purpose.Kind == transport.SendHalf {
		header := &protocol.EndTransactionRequest{
			Topic: t.wire, BrokerName: to.Broker, QueueOffset: r.Offset, MessageID: r.ID, TransactionID: string(answer.TransactionID),
		}
		_, header.LogOffset, err = protocol.ParseOffsetID(r.OffsetID)
		r.Half = t.sender.newHalf(to.Addr, header)
	}
	return err
}

// refusal judges the answer to a send that was not stored, or may not have been.
func (t *topicSender) refusal(kind transport.SendKind, addr string, response *remoting.Command) error {
	e := &transport.Error{Err: t.in.Refusal(addr, response)}
	says := func(text string) bool {
		return response.Code == protocol.SystemError && strings.Contains(response.Remark, text)
	}
	switch code := response.Code; {
	case errors.Is(e.Err, rocketmq.ErrPermissionDenied): // It may be this broker's write permission alone.
		e.Failure = transport.RefusedHere
	case code == protocol.SystemError && kind == transport.SendReply: // The requester has gone.
		return e
	case code == protocol.MessageIllegal, says("message body size exceeded"), says("message size exceeded"):
		e.Err, e.Failure = t.explainTypeConflict(response, e.Err), transport.Illegal
		return e
	case says("timerWheelEnable"):
		e.Err, e.Failure = fmt.Errorf("%w: %w", rocketmq.ErrUnsupported, e.Err), transport.RefusedHere
		return e
	case code == protocol.TopicNotExist, code == protocol.InvalidParameter, code == protocol.NotLeaderForQueue, says("request queueId"):
		e.Failure = transport.Misrouted
	case says("connect to ") && t.in.IsProxy(addr): // It could not reach the broker.
		e.Failure = transport.Busy
	case code == protocol.SystemError:
		// It can come from either side of the write: under DLedger, even "broker busy" and
		// "in-sync replicas not enough" stand for a late quorum.
		e.Failure, e.MayHaveApplied = transport.Busy, true
	case code == protocol.SystemBusy, code == protocol.ServiceNotAvailable, code == protocol.GoAway, code == protocol.FlowControl:
		e.Failure = transport.Busy
	default:
		return e
	}
	t.SuspectRoute()
	return e
}
