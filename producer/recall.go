package producer

import (
	"context"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Recall cancels a message with a Delay or DeliverAt that is not due yet,
// given its [Result.RecallHandle]. Any producer of the cluster can do that.
// Apache's brokers need release 5.3.2 and recallMessageEnable=true.
func (p *DefaultProducer) Recall(ctx context.Context, handle string) error {
	if !p.enter() {
		return rocketmq.ErrClosed
	}
	defer p.leave()
	if err := p.recall(ctx, handle); err != nil {
		return fmt.Errorf("rocketmq: recall: %w", err)
	}
	return nil
}

func (p *DefaultProducer) recall(ctx context.Context, handle string) error {
	timer, err := protocol.ParseRecallHandle(handle)
	if err != nil {
		return err
	}
	t, err := p.topic(p.in.Namespace().Unwrap(timer.Topic))
	if err != nil {
		return err
	}
	plan, err := p.plan(ctx, t, p.deadline(ctx, time.Now()))
	if err != nil {
		return err
	}
	addr, err := plan.route.Master(timer.BrokerName)
	if err != nil {
		return err
	}
	header := &protocol.RecallRequest{ProducerGroup: string(p.wireGroup), Topic: t.wire, Handle: handle, BrokerName: timer.BrokerName}
	response, err := p.in.Call(ctx, addr, protocol.NewRequest(protocol.ReqRecall, header, nil))
	switch {
	case err != nil || response.Code == protocol.Success:
		return err
	case instance.IsStored(response.Code):
		return fmt.Errorf("the broker may not keep it: %w", protocol.ResponseErr(response, addr))
	default:
		return p.in.Refusal(addr, response)
	}
}
