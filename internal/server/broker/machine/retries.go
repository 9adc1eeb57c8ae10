package machine

import (
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// OwnRetries narrows a read to a group's own records if its topic is one of the group's retry topics.
// Groups can share one: %RETRY%a_b_c serves the group a_b_c, the group a on the topic b_c, and a_b on c.
func OwnRetries(group string, read store.ReadRequest) store.ReadRequest {
	topic, match, allow := read.Queue.Topic, read.Match, read.Allow
	if !servesGroup(topic, group) || !strings.Contains(topic, "_") {
		return read
	}
	foreign := func(data []byte) bool {
		var record protocol.Record
		_, _ = record.Decode(data) // a record that does not decode is passed on, for the consumer to report
		// A name that cannot belong to this topic is left from an earlier life of the message.
		origin := string(protocol.Property(record.Properties, protocol.PropOriginGroup))
		return origin != "" && origin != group && servesGroup(topic, origin)
	}
	read.Match = func(data []byte) bool { return !foreign(data) && (match == nil || match(data)) }
	if allow != nil {
		read.Allow = func(data []byte) error {
			if foreign(data) {
				return nil
			}
			return allow(data)
		}
	}
	return read
}

func servesGroup(topic, group string) bool {
	name, isRetry := strings.CutPrefix(topic, protocol.RetryPrefix)
	rest, isOwn := strings.CutPrefix(name, group)
	return isRetry && isOwn && (rest == "" || rest[0] == '_')
}
