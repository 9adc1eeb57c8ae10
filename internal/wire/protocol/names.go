package protocol

import (
	"errors"
	"fmt"
	"strings"
)

// Limits on names, namespace included, and on bodies.
const (
	MaxTopicLength      = 127
	MaxRetryTopicLength = 255
	// MaxGroupLength is 4.9's limit. 5.x allows only MaxGroupLength5.
	MaxGroupLength  = 255
	MaxGroupLength5 = 120

	DefaultMaxBodySize = 4 << 20
)

// Well-known names.
const (
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
	// MarksPrefix begins the topic in which admin notes what was done about a group's dead letters.
	MarksPrefix = "%MARK%"

	TemplateTopic         = "TBW102"
	ScheduleTopic         = "SCHEDULE_TOPIC_XXXX"
	HalfTopic             = "RMQ_SYS_TRANS_HALF_TOPIC"
	GivenUpHalfTopic      = "TRANS_CHECK_MAX_TIME_TOPIC"
	TraceTopic            = "RMQ_SYS_TRACE_TOPIC"
	TimerTopic            = "rmq_sys_wheel_timer"
	ReplyTopicSuffix      = "_REPLY_TOPIC"
	SystemTopicPrefix     = "rmq_sys_"
	SystemGroupPrefix     = "CID_RMQ_SYS_"
	DefaultProducerGroup  = "DEFAULT_PRODUCER"
	InnerProducerGroup    = "CLIENT_INNER_PRODUCER"
	ToolsConsumerGroup    = "TOOLS_CONSUMER"
	DefaultRegion         = "DefaultRegion"
	OrderTopicKVNamespace = "ORDER_TOPIC_CONFIG"
)

// Bits of a topic's or a broker's permission.
const (
	PermInherit int32 = 1
	PermWrite   int32 = 2
	PermRead    int32 = 4
)

// MasterID is the broker id of a replica group's master.
const MasterID int64 = 0

func RetryTopic(group string) string      { return RetryPrefix + group }
func DeadLetterTopic(group string) string { return DeadLetterPrefix + group }
func IsRetryTopic(topic string) bool      { return strings.HasPrefix(topic, RetryPrefix) }
func IsDeadLetterTopic(topic string) bool { return strings.HasPrefix(topic, DeadLetterPrefix) }
func MarksTopic(group string) string      { return MarksPrefix + group }
func IsMarksTopic(topic string) bool      { return strings.HasPrefix(topic, MarksPrefix) }

// RetryTopicIsShared reports whether a group's retry topic may be another group's too: %RETRY%a_b_c serves
// the group a_b_c, the pop group a on the topic b_c, and a_b on c.
func RetryTopicIsShared(retryTopic, group string, groupExists, topicExists func(name string) bool) bool {
	name := strings.TrimPrefix(retryTopic, RetryPrefix)
	for i := range len(name) {
		if name[i] == '_' && name[:i] != group && groupExists(name[:i]) && topicExists(name[i+1:]) {
			return true
		}
	}
	return name != group && groupExists(name)
}

// RefusesSends reports whether topic is one of the system topics that only a broker writes to.
func RefusesSends(topic string) bool {
	switch topic {
	case ScheduleTopic, HalfTopic, GivenUpHalfTopic, "RMQ_SYS_TRANS_OP_HALF_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
		"RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC":
		return true
	}
	return false
}

// IsSystemTopic reports whether topic is reserved on every broker. Those named after a broker or cluster are not known here.
func IsSystemTopic(topic string) bool {
	switch topic {
	case TemplateTopic, TraceTopic, "BenchmarkTest", "CHECKPOINT_TOPIC":
		return true
	}
	return RefusesSends(topic) || strings.HasPrefix(topic, SystemTopicPrefix)
}

// IsSystemGroup reports whether group is one that brokers create for themselves and their tools.
func IsSystemGroup(group string) bool {
	switch group {
	case ToolsConsumerGroup, "DEFAULT_CONSUMER", "SCHEDULE_CONSUMER", "FILTERSRV_CONSUMER", "__MONITOR_CONSUMER", "SELF_TEST_C_GROUP",
		"CID_ONS-HTTP-PROXY", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER", "CID_ONSAPI_PULL":
		return true
	}
	return strings.HasPrefix(group, SystemGroupPrefix)
}

// CheckTopic says what is wrong with a topic's name, if anything.
func CheckTopic(topic string) error {
	if IsRetryTopic(topic) {
		return checkName("topic", topic, MaxRetryTopicLength)
	}
	return checkName("topic", topic, MaxTopicLength)
}

// CheckGroup says what is wrong with a group's name, if anything.
func CheckGroup(group string) error { return checkName("group", group, MaxGroupLength) }

// CheckConsumerGroup is CheckGroup for a group that gets retry and dead-letter topics. Those of a longer name
// could not be stored by 4.9, which finds that out only after it has accepted the message.
func CheckConsumerGroup(group string) error { return checkName("group", group, MaxGroupLength5) }

func checkName(kind, name string, limit int) error {
	if name == "" {
		return errors.New("the " + kind + " name is empty")
	}
	if len(name) > limit {
		return fmt.Errorf("the %s name %.40q... has %d bytes; the limit is %d", kind, name, len(name), limit)
	}
	for _, r := range name {
		if !inName(r) {
			return fmt.Errorf("the %s name %q holds %q; use only letters, digits and %% | _ -", kind, name, r)
		}
	}
	return nil
}

func inName(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '%' || r == '|' || r == '_' || r == '-'
}

// Namespace is a prefix that clients put on topics and groups. The empty one changes nothing.
type Namespace string

// Wrap returns the name on the wire: "ns%name", behind any prefix of a group's own topics.
// System names and names already in the namespace stay as they are.
func (ns Namespace) Wrap(name string) string {
	if ns == "" || name == "" || IsSystemTopic(name) || strings.HasPrefix(name, SystemGroupPrefix) || ns.Holds(name) {
		return name
	}
	prefix, bare := cutDerivedPrefix(name)
	return prefix + string(ns) + "%" + bare
}

// Unwrap is the reverse of Wrap. It leaves other names alone.
func (ns Namespace) Unwrap(name string) string {
	if ns == "" || !ns.Holds(name) {
		return name
	}
	prefix, bare := cutDerivedPrefix(name)
	return prefix + bare[len(ns)+1:]
}

// Holds reports whether a name on the wire lies in the namespace. The empty namespace holds every name.
func (ns Namespace) Holds(name string) bool {
	_, bare := cutDerivedPrefix(name)
	rest, ok := strings.CutPrefix(bare, string(ns))
	return ns == "" || ok && strings.HasPrefix(rest, "%")
}

func cutDerivedPrefix(name string) (prefix, bare string) {
	for _, prefix := range [...]string{RetryPrefix, DeadLetterPrefix, MarksPrefix} {
		if bare, ok := strings.CutPrefix(name, prefix); ok {
			return prefix, bare
		}
	}
	return "", name
}
