package direct

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// typeConflict returns the types of the topic and of the message if a proxy has refused a send because they differ.
func typeConflict(response *remoting.Command) (ofTopic, ofMessage string) {
	if response.Code == protocol.MessageIllegal {
		if found := regexp.MustCompile(`expected type is (\w+), but actual type is (\w+)`).FindStringSubmatch(response.Remark); found != nil {
			return found[1], found[2]
		}
	}
	return "", ""
}

// learnKeyName reports whether a refused send may pass with its key under the other name.
// A proxy lets the usual name only into FIFO topics, and needs it there.
func (t *topicSender) learnKeyName(m *transport.Outgoing, response *remoting.Command) bool {
	ofTopic, ofMessage := typeConflict(response)
	if m.Message.ShardingKey == "" || ofTopic+ofMessage != "NORMALFIFO" && ofTopic+ofMessage != "FIFONORMAL" {
		return false
	}
	t.normalBehindProxy.Store(ofTopic == "NORMAL")
	return true
}

// headerProperties moves a sharding key that a proxy would refuse to the property of rocketmq-client-go, where our consumers find it too.
func (t *topicSender) headerProperties(m *transport.Outgoing) []byte {
	properties := m.Header
	if m.Items > 0 {
		properties = batchProperties(m)
	}
	if m.Message.ShardingKey == "" || len(properties) == 0 || !t.normalBehindProxy.Load() {
		return properties
	}
	properties = protocol.AppendPropertiesExcept(nil, properties, protocol.PropShardingKey, protocol.PropClientGoShardingKey)
	return protocol.AppendProperty(properties, protocol.PropClientGoShardingKey, m.Message.ShardingKey)
}

func (t *topicSender) explainTypeConflict(response *remoting.Command, err error) error {
	ofTopic, ofMessage := typeConflict(response)
	switch ofTopic {
	case "":
		return err
	case "UNSPECIFIED":
		return fmt.Errorf("the proxy finds no type for topic %s; create it with the attribute message.type=%s: %w", t.name, ofMessage, err)
	}
	return fmt.Errorf("the proxy lets no %s message into topic %s, whose type is %s; use a topic with the attribute message.type=%s: %w",
		ofMessage, t.name, ofTopic, ofMessage, err)
}

// awaitOtherProxy keeps a send from using up its attempts on a proxy that is gone, while the next is being asked for the route.
func (t *topicSender) awaitOtherProxy(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, _ = t.in.RefreshRoute(ctx, t.wire) // The next attempt goes by what it found.
}
