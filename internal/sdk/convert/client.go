// Package convert translates between the root package's types and the wire's.
package convert

import (
	"github.com/sirupsen/logrus"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Instance returns what a Client stands for.
func Instance(c *rocketmq.Client) *instance.MQClientInstance {
	return (*instance.Handle[rocketmq.Hooks])(c).Instance()
}

// Hooks returns a Client's hooks, merged into one. Each Before and its After are both set or both nil.
func Hooks(c *rocketmq.Client) *rocketmq.Hooks {
	return (*instance.Handle[rocketmq.Hooks])(c).Hooks()
}

// Emit logs an event as a warning and hands it to the application. No lock may be held.
func Emit(c *rocketmq.Client, e rocketmq.Event) { emit(c, logrus.WarnLevel, e) }

// EmitInfo is Emit for what needs nobody's attention.
func EmitInfo(c *rocketmq.Client, e rocketmq.Event) { emit(c, logrus.InfoLevel, e) }

func emit(c *rocketmq.Client, level logrus.Level, e rocketmq.Event) {
	Instance(c).Emit(level, instance.Event{
		Kind: string(e.Kind), Group: e.Group, Topic: e.Topic, Queue: WireQueue("", e.Queue),
		Offset: e.Offset, MessageID: e.MessageID, Worker: e.Worker,
		Address: e.Address, Count: e.Count, Detail: e.Detail, Err: e.Err,
	})
}

func Queue(ns instance.Namespace, q protocol.Queue) rocketmq.Queue {
	return rocketmq.Queue{Topic: ns.Unwrap(q.Topic), Broker: q.BrokerName, ID: int(q.ID)}
}

func Queues(ns instance.Namespace, wire []protocol.Queue) []rocketmq.Queue {
	queues := make([]rocketmq.Queue, len(wire))
	for i, q := range wire {
		queues[i] = Queue(ns, q)
	}
	return queues
}

func WireQueue(ns instance.Namespace, q rocketmq.Queue) protocol.Queue {
	return protocol.Queue{Topic: ns.Wrap(q.Topic), BrokerName: q.Broker, ID: int32(q.ID)}
}
