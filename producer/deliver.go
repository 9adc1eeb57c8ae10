package producer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// A retry that has no other broker to go to first waits, longer each time, unless the route changes.
const (
	firstPause = 100 * time.Millisecond
	lastPause  = time.Second
	pauseStep  = 10 * time.Millisecond
)

// remedy is what can be done about an attempt.
type remedy int

const (
	giveUp remedy = iota
	tryElsewhere
	tryAgain // elsewhere if possible, and otherwise later
)

type outcome struct {
	err     error
	remedy  remedy
	unknown bool // the broker may have stored it
}

// retryState is the state of one deliver call.
type retryState struct {
	deadline time.Time
	plan     *plan    // that the last attempt went by; nil if there was none to be had
	failed   []string // broker names
	final    bool     // no retry follows this attempt
}

// deliver makes attempts until one stores s, or none can. It fills in the receipt.
func (p *DefaultProducer) deliver(ctx context.Context, s *outgoing, deadline time.Time) error {
	if err := p.compress(s); err != nil {
		return err
	}
	if p.idempotent {
		p.ids.Append(s.token[:0], s.born)
	}
	j := retryState{deadline: deadline}
	var unknown error // of the first attempt whose outcome is unknown
	for retries, pause := 0, firstPause; ; retries++ {
		j.final = retries == p.retries
		last := p.attempt(ctx, s, &j)
		if isStored(last.err) {
			return last.err
		}
		if last.unknown && unknown == nil {
			unknown = last.err
			if p.idempotent { // Only that broker knows the token.
				s.queue, s.pinned = rocketmq.Queue{Topic: s.topic.name, Broker: s.receipt.broker, ID: int(s.receipt.QueueID)}, true
			}
		}
		elsewhere := j.plan != nil && s.hasAlternative(j.plan, "", j.failed)
		retry := !j.final && (last.remedy == tryAgain || last.remedy == tryElsewhere && elsewhere)
		if retry && !elsewhere {
			p.pause(ctx, s.topic, min(pause, time.Until(deadline)/2))
			pause = min(4*pause, lastPause)
		}
		if !retry || ctx.Err() != nil || time.Until(deadline) <= 0 {
			return sendFailure(ctx, s.topic, last.err, unknown)
		}
		if s.hashed && unknown == nil {
			s.pinned = false // The key is hashed again, in case the topic was resized.
		}
	}
}

func sendFailure(ctx context.Context, t *topic, last, unknown error) error {
	if cause := context.Cause(ctx); cause != nil && !errors.Is(last, cause) {
		last = fmt.Errorf("%w (%w)", last, cause)
	}
	switch {
	case unknown == nil:
		return fmt.Errorf("rocketmq: send to %s: %w", t.name, last)
	case errors.Is(last, unknown):
		return fmt.Errorf("%w: send to %s: %w", rocketmq.ErrOutcomeUnknown, t.name, last)
	case errors.Is(last, remoting.ErrNotSent): // That is true of the last attempt only, so it must not match.
		return fmt.Errorf("%w: send to %s: %w; then: %s", rocketmq.ErrOutcomeUnknown, t.name, unknown, last.Error())
	default:
		return fmt.Errorf("%w: send to %s: %w; then: %w", rocketmq.ErrOutcomeUnknown, t.name, unknown, last)
	}
}

func (p *DefaultProducer) pause(ctx context.Context, t *topic, limit time.Duration) {
	route := p.in.CachedRoute(t.wire)
	for end := time.Now().Add(limit); time.Until(end) > 0 && p.in.CachedRoute(t.wire) == route; {
		if syncx.Sleep(ctx, pauseStep) != nil {
			return
		}
	}
}

func (p *DefaultProducer) attempt(ctx context.Context, s *outgoing, j *retryState) outcome {
	var err error
	if j.plan, err = p.plan(ctx, s.topic, j.deadline); err != nil {
		if errors.Is(err, rocketmq.ErrTopicNotFound) || errors.Is(err, rocketmq.ErrUnsupported) || errors.Is(err, rocketmq.ErrClosed) {
			return outcome{err: err}
		}
		return outcome{err: err, remedy: tryAgain}
	}
	start := s.born.Add(time.Since(s.born)) // time.Now, without the wall clock's cost
	to, err := p.choose(ctx, s, j.plan, j.failed, start)
	if errors.Is(err, rocketmq.ErrQueueUnavailable) {
		p.in.Suspect(s.topic.wire)
		p.dropIfRetired(ctx, s.topic, j.plan, s.queue.Broker, j.deadline)
		return outcome{err: err, remedy: tryAgain}
	}
	if err != nil {
		return outcome{err: err}
	}
	timeout := j.deadline.Sub(start)
	if timeout <= 0 {
		return outcome{err: remoting.ErrTimeout}
	}
	if !j.final && (p.idempotent || s.hasAlternative(j.plan, to.name, j.failed)) {
		timeout /= 2
	}
	s.receipt = receipt{broker: to.name, addr: to.addr, attempts: s.receipt.attempts + 1}
	s.receipt.QueueID = to.queueID

	result := p.exchange(ctx, s, to, max(min(timeout, p.attemptTimeout), 1))
	to.penalize(latencyPenalty(time.Since(start)))
	if result.err != nil {
		j.failed = append(j.failed, to.name)
	}
	return result
}

// exchange sends s to one queue and judges the answer.
func (p *DefaultProducer) exchange(ctx context.Context, s *outgoing, to target, timeout time.Duration) outcome {
	if s.minVersion != 0 {
		// An older broker would take the message and deliver it at once, or in any order.
		start := time.Now()
		version, err := p.in.BrokerVersionWithin(ctx, to.addr, timeout)
		if err != nil {
			return unanswered(ctx, s, to, err, false)
		}
		if version < s.minVersion {
			return outcome{remedy: tryElsewhere, err: fmt.Errorf("%w: %s needs RocketMQ %s, and %s runs %s",
				rocketmq.ErrUnsupported, s.feature, protocol.VersionName(s.minVersion), to.addr, protocol.VersionName(version))}
		}
		timeout = max(timeout-time.Since(start), 1)
	}
	request := p.request(s, to)
	if s.oneway {
		if err := p.in.OnewayWithin(ctx, to.addr, request, timeout); err != nil {
			return unanswered(ctx, s, to, err, false)
		}
		if _, known := p.oneways.Load(to.addr); !known {
			p.oneways.Store(to.addr, struct{}{})
		}
		return outcome{}
	}
	response := &s.response
	if s.items > 0 {
		response = new(remoting.Command) // A batch's receipt is read after s is recycled.
	}
	if err := p.in.CallInto(ctx, to.addr, request, response, timeout); err != nil {
		return unanswered(ctx, s, to, err, !errors.Is(err, remoting.ErrNotSent))
	}
	if !instance.IsStored(response.Code) {
		return p.refused(s, to, response)
	}
	if err := s.receipt.Decode(&response.Fields); err != nil && !s.reply {
		return outcome{err: fmt.Errorf("answer of %s: %w", to.addr, err), unknown: true}
	}
	if response.Code != protocol.Success {
		return outcome{err: fmt.Errorf("%w: %w", rocketmq.ErrNotDurable, protocol.ResponseErr(response, to.addr))}
	}
	return outcome{}
}

func (p *DefaultProducer) request(s *outgoing, to target) *remoting.Command {
	header := protocol.SendRequest{
		ProducerGroup: p.wireGroup, Topic: s.topic.wireBytes, BrokerName: to.nameBytes, QueueID: to.queueID,
		DefaultTopic: []byte(protocol.TemplateTopic), DefaultTopicQueues: createdQueues,
		SysFlag: s.sysFlag, BornTime: s.born.UnixMilli(), Properties: s.properties, MaxReconsumeTimes: protocol.Absent,
	}
	code := protocol.ReqSendV2
	switch {
	case s.items > 0:
		code, header.Batch = protocol.ReqSendBatch, true
	case s.reply:
		code, header.Topic = protocol.ReqSendReplyV2, s.replyTopic
	}
	if p.idempotent {
		header.IdempotencyToken = s.token[:]
	}
	request := &s.request
	request.Code, request.Body = code, s.body
	request.Language, request.Version, request.Encoding = remoting.LanguageGo, protocol.Version, remoting.Binary
	request.Fields.Reset()
	header.Encode(&request.Fields)
	return request
}

func unanswered(ctx context.Context, s *outgoing, to target, err error, unknown bool) outcome {
	switch {
	case ctx.Err() != nil || errors.Is(err, rocketmq.ErrClosed):
		return outcome{err: err, unknown: unknown}
	case errors.Is(err, context.DeadlineExceeded):
		to.penalize(timeoutPenalty)
	}
	if s.pinned && !unknown {
		err = fmt.Errorf("%w: %s: %w", rocketmq.ErrQueueUnavailable, s.queue, err)
	}
	return outcome{err: err, remedy: tryAgain, unknown: unknown}
}

func (p *DefaultProducer) refused(s *outgoing, to target, response *remoting.Command) outcome {
	result := outcome{err: p.in.Refusal(to.addr, response)}
	switch code := response.Code; {
	case errors.Is(result.err, rocketmq.ErrPermissionDenied): // It may be this broker's write permission alone.
		result.remedy = tryElsewhere
	case code == protocol.SystemError && s.reply: // The requester has gone.
		return result
	case isIllegal(result.err):
		return result
	case code == protocol.SystemError && strings.Contains(response.Remark, "timerWheelEnable"):
		return outcome{err: fmt.Errorf("%w: %w", rocketmq.ErrUnsupported, result.err), remedy: tryElsewhere}
	case code == protocol.SystemError:
		// A bad queue id is found before the write. Any other general error can come from either side of it:
		// under DLedger, even "broker busy" and "in-sync replicas not enough" stand for a late quorum.
		result.remedy, result.unknown = tryAgain, !strings.Contains(response.Remark, "request queueId")
	case code == protocol.SystemBusy, code == protocol.ServiceNotAvailable, code == protocol.GoAway, code == protocol.FlowControl:
		result.remedy = tryAgain
		to.penalize(failurePenalty)
	case code == protocol.TopicNotExist, code == protocol.InvalidParameter: // The route may be stale.
		result.remedy = tryAgain
	default:
		return result
	}
	p.in.Suspect(s.topic.wire)
	return result
}

// isIllegal reports whether a broker refused what a request holds, such as its size, before writing it.
// For a batch that is too large, Apache's brokers can answer with a general error and the text of an exception.
func isIllegal(err error) bool {
	var refusal *rocketmq.ResponseError
	if !errors.As(err, &refusal) {
		return false
	}
	return refusal.Code == protocol.MessageIllegal || refusal.Code == protocol.SystemError &&
		(strings.Contains(refusal.Remark, "message body size exceeded") || strings.Contains(refusal.Remark, "message size exceeded"))
}
