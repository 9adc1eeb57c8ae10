package direct

import (
	"context"
	"fmt"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/sql92"
)

// maxAccepted bounds the memory of the filters that brokers accepted.
const maxAccepted = 1024

type filterAt struct {
	addr   string
	filter rocketmq.Filter
}

// expressionType returns the filter's kind as requests spell it.
func expressionType(f rocketmq.Filter) string {
	if f.IsSQL() {
		return protocol.ExpressionSQL92
	}
	return protocol.ExpressionTag
}

func wireSubscription(wireTopic string, f rocketmq.Filter, version int64) protocol.Subscription {
	return protocol.NewSubscription(wireTopic, expressionType(f), f.String(), version)
}

// compileFilter finds syntax errors, with their position.
func compileFilter(f rocketmq.Filter) (needsV5 bool, err error) {
	if !f.IsSQL() {
		return false, nil
	}
	expression, err := sql92.Compile(f.String())
	if err != nil {
		return false, fmt.Errorf("filter %.200q: %w", f, err)
	}
	return expression.NeedsV5(), nil
}

// checkWithBroker is needed because Apache answers a pull whose SQL it cannot
// compile with every message, and one whose SQL it half understands with none.
func (r *queueReader) checkWithBroker(ctx context.Context, addr, topic string, f rocketmq.Filter) error {
	if !f.IsSQL() {
		return nil
	}
	r.mu.Lock()
	_, known := r.accepted[filterAt{addr, f}]
	r.mu.Unlock()
	if known {
		return nil
	}

	needsV5, err := compileFilter(f)
	if err != nil {
		return err
	}
	body := protocol.CheckFilter{ClientID: r.in.ClientID(), Group: r.name, Subscription: wireSubscription(topic, f, 0)}
	reply, err := r.in.Call(ctx, addr, protocol.NewRequest(protocol.ReqCheckFilter, nil, protocol.EncodeBody(body)))
	switch {
	case err != nil:
		return err
	case reply.Code == protocol.SystemError:
		return fmt.Errorf("filter %.200q: SQL filters need enablePropertyFilter=true on the broker: %w", f, r.in.Refusal(addr, reply))
	case reply.Code != protocol.Success:
		return fmt.Errorf("filter %.200q: %w", f, r.in.Refusal(addr, reply))
	case needsV5 && reply.Version < protocol.Version513:
		return fmt.Errorf("%w: filter %.200q: CONTAINS, STARTSWITH and ENDSWITH need RocketMQ 5.1.3, and %s runs %s",
			rocketmq.ErrUnsupported, f, addr, protocol.VersionName(reply.Version))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.accepted == nil || len(r.accepted) >= maxAccepted {
		r.accepted = make(map[filterAt]struct{})
	}
	r.accepted[filterAt{addr, f}] = struct{}{}
	return nil
}
