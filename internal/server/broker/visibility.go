package broker

import (
	"cmp"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// checkRead returns nil if a caller may read a stored message.
func (c *catalog) checkRead(caller acl.Caller, record *protocol.Record) error {
	topic := string(record.Topic)
	if poppedFrom(topic, record.Properties) != "" { // The name of a pop retry topic is not its group's.
		topic = protocol.RetryTopic(string(protocol.Property(record.Properties, protocol.PropOriginGroup)))
	}
	return cmp.Or(denied(caller.Needs(acl.Sub, topic)), c.checkCopy(caller, record))
}

// holdsCopies reports whether a topic's messages come from elsewhere, so that the right on the topic is not enough.
func holdsCopies(topic string) bool {
	return protocol.IsRetryTopic(topic) || protocol.IsDeadLetterTopic(topic) ||
		topic == protocol.GivenUpHalfTopic || strings.HasSuffix(topic, protocol.ReplyTopicSuffix)
}

// copyGuard is checkCopy for store.ReadRequest.Allow. It is nil for a caller who may read everything.
func (c *catalog) copyGuard(caller acl.Caller) func(encoded []byte) error {
	if caller.Unrestricted() {
		return nil
	}
	return func(encoded []byte) error {
		var record protocol.Record
		if _, err := record.Decode(encoded); err != nil {
			return err
		}
		return c.checkCopy(caller, &record)
	}
}

// checkCopy judges a message by where it came from: a retry or a dead letter by its original topic, and a reply by
// the account that asked for it.
func (c *catalog) checkCopy(caller acl.Caller, record *protocol.Record) error {
	if caller.Unrestricted() {
		return nil
	}
	const maxSteps = 8 // a retry can be of a dead letter or of another retry
	topic := string(record.Topic)
	for range maxSteps {
		switch {
		case topic == protocol.GivenUpHalfTopic:
			return refuse(protocol.NoPermission, "access denied to %q: only an admin may read the uncommitted messages in %s", caller.AccessKey(), topic)
		case protocol.IsRetryTopic(topic), protocol.IsDeadLetterTopic(topic) && !caller.Lists(topic):
			topic = c.copiedFrom(topic, record)
			if topic == "" || protocol.IsRetryTopic(topic) {
				continue
			}
			if err := caller.Needs(acl.Sub, topic); err != nil {
				return refuse(protocol.NoPermission, "%v, from which offset %d of %s was copied", err, record.QueueOffset, record.Topic)
			}
		case strings.HasSuffix(topic, protocol.ReplyTopicSuffix):
			to := parseReplyAddress(protocol.Property(record.Properties, protocol.PropReplyToClient))
			if to.clientID != "" && to.account != accountMark(caller.AccessKey()) {
				return refuse(protocol.NoPermission, "access denied to %q: offset %d of %s is a reply to another account", caller.AccessKey(), record.QueueOffset, record.Topic)
			}
			return nil
		default:
			return nil
		}
	}
	return refuse(protocol.NoPermission, "access denied to %q: offset %d of %s was copied from %s, and its original topic is not known",
		caller.AccessKey(), record.QueueOffset, record.Topic, topic)
}

// copiedFrom returns the topic from which a message came to a retry or dead-letter topic, or "" if it was sent there.
// It returns topic itself if that is all that a later copy names.
func (c *catalog) copiedFrom(topic string, record *protocol.Record) string {
	if popped := poppedFrom(topic, record.Properties); popped != "" {
		return popped
	}
	name, first := groupPart(topic), string(protocol.Property(record.Properties, protocol.PropRetryTopic))
	if first != "" && first != topic {
		// Java's ordered consumers leave the namespace out.
		if ns, _, found := strings.Cut(name, "%"); found && c.topic(protocol.Namespace(ns).Wrap(first)) != nil {
			return protocol.Namespace(ns).Wrap(first)
		}
		return first
	}
	// A popped message with no room for another property is known only by the name of its retry topic.
	for i := 0; i < len(name) && c.group(name) == nil; i++ {
		if (name[i] == '_' || name[i] == '+') && c.group(name[:i]) != nil && c.topic(name[i+1:]) != nil {
			return name[i+1:]
		}
	}
	if first == protocol.RetryTopic(groupPart(string(record.Topic))) { // The group has failed what was sent to its retry topic.
		return ""
	}
	return first
}

func groupPart(topic string) string {
	return strings.TrimPrefix(strings.TrimPrefix(topic, protocol.RetryPrefix), protocol.DeadLetterPrefix)
}

// poppedFrom returns the topic of a message whose lease ran out into a pop retry topic, or "" for any other.
func poppedFrom(topic string, properties []byte) string {
	group := string(protocol.Property(properties, protocol.PropOriginGroup))
	for _, source := range [...]protocol.PopSource{protocol.PopRetryV1, protocol.PopRetryV2} {
		if popped, found := strings.CutPrefix(topic, source.Topic(group, "")); found && group != "" {
			return popped
		}
	}
	return ""
}
