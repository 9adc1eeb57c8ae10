package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// timerService recalls delayed messages. Package timer holds and releases them.
type timerService struct {
	catalog *catalog
	timers  *timer.Schedule
}

func (t *timerService) recall(ctx context.Context, h *protocol.RecallRequest) (*remoting.Command, error) {
	cfg := t.catalog.config()
	if !cfg.RecallEnable {
		return nil, refuse(protocol.NoPermission, "recall is switched off on this broker: set recallMessageEnable=true")
	}
	if _, err := t.catalog.existingTopic(h.Topic); err != nil {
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
	return response, t.timers.Recall(ctx, handle)
}
