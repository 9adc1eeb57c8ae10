package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/origin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// DeadLetters yields the messages that a group gave up on, as [Admin.FindByTime] does. Topic is the topic that each
// was sent to, and Queue where it lies now. Dead letters stay until the broker's retention removes them, redriven or not.
// [Admin.Letters] also says which are open, and why each failed.
func (a *Admin) DeadLetters(ctx context.Context, group string, from, to time.Time, options ...Option) iter.Seq2[*rocketmq.Delivery, error] {
	return func(yield func(*rocketmq.Delivery, error) bool) {
		for letter, err := range a.FindByTime(ctx, protocol.DeadLetterTopic(a.ns.Wrap(group)), from, to, options...) {
			if partial := (*PartialError)(nil); errors.Is(err, rocketmq.ErrTopicNotFound) && !errors.As(err, &partial) {
				return // the topic comes with the first dead letter
			}
			if letter != nil {
				letter.Topic = cmp.Or(a.ns.Unwrap(firstTopic(letter)), letter.Topic)
			}
			if !yield(letter, err) {
				return
			}
		}
	}
}

// firstTopic returns the wire name of the topic that a dead letter was sent to, or "" if it does not say.
// If it died in a pop retry topic behind Apache's proxy, it names that one.
func firstTopic(letter *rocketmq.Delivery) string {
	named, group := letter.SystemProperty(protocol.PropRetryTopic), strings.TrimPrefix(origin.Of(letter).Topic, protocol.DeadLetterPrefix)
	for _, source := range popRetrySources() {
		if topic, found := strings.CutPrefix(named, source.Topic(group, "")); found {
			return topic
		}
	}
	return named
}
