package instance

import (
	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// The kinds of event that the instance raises. The root package exports them.
const (
	EventNameServerUnreachable = "nameserver-unreachable"
	EventBrokerUnreachable     = "broker-unreachable"
	EventBrokerRecovered       = "broker-recovered"
	EventRouteChanged          = "route-changed"
)

// Event mirrors the root package's. Unlike elsewhere in this package, its names have no namespace.
type Event struct {
	Kind, Group, Topic string
	Queue              protocol.Queue
	Offset             int64
	MessageID, Worker  string
	Address            string
	Count              int64
	Detail             string
	Err                error
}

// Emit logs an event and hands it to the application. No lock may be held.
func (in *MQClientInstance) Emit(level logrus.Level, e Event) {
	if in.Log().Logger.IsLevelEnabled(level) {
		in.Log().WithFields(e.fields()).Log(level, e.Detail)
	}
	if in.config.OnEvent != nil {
		in.Notify(func() { in.config.OnEvent(e) })
	}
}

func (e *Event) fields() logrus.Fields {
	fields := logrus.Fields{"event": e.Kind}
	for name, value := range map[string]string{"group": e.Group, "topic": e.Topic, "address": e.Address, "message": e.MessageID, "worker": e.Worker} {
		if value != "" {
			fields[name] = value
		}
	}
	if e.Queue != (protocol.Queue{}) {
		fields["queue"] = e.Queue.String()
	}
	if e.Offset != 0 || e.MessageID != "" && e.Queue != (protocol.Queue{}) {
		fields["offset"] = e.Offset
	}
	if e.Count != 0 {
		fields["count"] = e.Count
	}
	if e.Err != nil {
		fields[logrus.ErrorKey] = e.Err
	}
	return fields
}
