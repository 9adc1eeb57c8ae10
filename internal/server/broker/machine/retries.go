package machine

import (
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// OwnRetries narrows match, which may be nil, to a group's own records if topic is one of its retry topics.
// Groups can share one: %RETRY%a_b_c serves the group a_b_c, the group a on the topic b_c, and a_b on c.
func OwnRetries(group, topic string, match func(record []byte) bool) func(record []byte) bool {
	if !servesGroup(topic, group) || !strings.Contains(topic, "_") {
		return match
	}
	return func(data []byte) bool {
		var record protocol.Record
		_, _ = record.Decode(data) // a record that does not decode is passed on, for the consumer to report
		// A name that cannot belong to this topic is left from an earlier life of the message.
		origin := string(protocol.Property(record.Properties, protocol.PropOriginGroup))
		foreign := origin != "" && origin != group && servesGroup(topic, origin)
		return !foreign && (match == nil || match(data))
	}
}

func servesGroup(topic, group string) bool {
	name, isRetry := strings.CutPrefix(topic, protocol.RetryPrefix)
	rest, isOwn := strings.CutPrefix(name, group)
	return isRetry && isOwn && (rest == "" || rest[0] == '_')
}
