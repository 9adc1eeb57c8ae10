package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func (f *features) delay(p *put) (recallHandle string, err error) {
	cfg := f.broker.config()
	return f.timers.Hold(&p.record, &p.entry, timer.Rules{
		BrokerName: cfg.BrokerName, Levels: cfg.DelayLevels, TimerEnable: cfg.TimerEnable, MaxDelay: cfg.TimerMaxDelay,
	})
}

func (f *features) recall(ctx context.Context, h *protocol.RecallRequest) (*remoting.Command, error) {
	b, cfg := f.broker, f.broker.config()
	if !cfg.RecallEnable {
		return nil, refuse(protocol.NoPermission, "recall is switched off on this broker: set recallMessageEnable=true")
	}
	if _, err := b.existingTopic(h.Topic); err != nil {
		return nil, err
	}
	handle, err := protocol.ParseRecallHandle(h.Handle)
	if err != nil {
		return nil, refuse(protocol.IllegalOperation, "recall failed: %v", err)
	}
	if handle.Topic != h.Topic || handle.BrokerName != cfg.BrokerName {
		return nil, refuse(protocol.IllegalOperation, "recall failed: the handle is for the topic %q on %q", handle.Topic, handle.BrokerName)
	}
	response := headerResponse(&protocol.RecallResponse{MessageID: handle.UniqueKey})
	response.Fields.Add(protocol.PropRegion, cfg.Region)
	return response, featureError(f.timers.Recall(ctx, handle))
}
