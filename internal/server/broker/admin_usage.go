package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// topicUsage goes on if the asker leaves, so that on a large store the next one finds the counting done.
func (b *Broker) topicUsage(context.Context, *listener.Request) (*remoting.Command, error) {
	sizes, err := b.sizer.Topics(b.ctx, b.store)
	if err != nil {
		return nil, err
	}
	usage := make([]protocol.TopicUsage, 0, len(sizes))
	for topic, size := range sizes {
		usage = append(usage, protocol.TopicUsage{Topic: topic, Messages: size.Messages, Bytes: size.Bytes})
	}
	return bodyResponse(usage), nil
}
