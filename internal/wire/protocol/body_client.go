package protocol

import (
	"bytes"
	"strconv"
)

// Values of the enumerations in heartbeats and assignments.
const (
	AllTags         = "*"
	ExpressionTag   = "TAG"
	ExpressionSQL92 = "SQL92"

	ConsumeTypePull = "CONSUME_ACTIVELY"
	ConsumeTypePush = "CONSUME_PASSIVELY"
	ConsumeTypePop  = "CONSUME_POP"

	ModelClustering   = "CLUSTERING"
	ModelBroadcasting = "BROADCASTING"

	FromLastOffset  = "CONSUME_FROM_LAST_OFFSET"
	FromFirstOffset = "CONSUME_FROM_FIRST_OFFSET"
	FromTimestamp   = "CONSUME_FROM_TIMESTAMP"

	ModePull = "PULL"
	ModePop  = "POP"
)

// Heartbeat is the body of ReqHeartbeat.
type Heartbeat struct {
	ClientID  string         `json:"clientID"`
	Producers []ProducerData `json:"producerDataSet"`
	Consumers []ConsumerData `json:"consumerDataSet"`
	// WithoutSubscriptions belongs to heartbeat v2, which a broker invites with response fields that ours leave out.
	WithoutSubscriptions bool `json:"withoutSub,omitempty"`
}

type ProducerData struct {
	Group string `json:"groupName"`
}

type ConsumerData struct {
	Group         string         `json:"groupName"`
	ConsumeType   string         `json:"consumeType"`
	Model         string         `json:"messageModel"`
	From          string         `json:"consumeFromWhere"`
	Subscriptions []Subscription `json:"subscriptionDataSet"`
	UnitMode      bool           `json:"unitMode"`
}

// Subscription is a group's filter on one topic.
type Subscription struct {
	Topic          string    `json:"topic"`
	Expression     string    `json:"subString"`
	ExpressionType string    `json:"expressionType"`
	Tags           []string  `json:"tagsSet"`
	TagCodes       []TagCode `json:"codeSet"`    // rocketmq-client-go gets these wrong for non-ASCII tags
	Version        int64     `json:"subVersion"` // milliseconds; rocketmq-client-go uses nanoseconds
	ClassFilter    bool      `json:"classFilterMode"`
}

// NewSubscription derives the tag sets from the expression.
func NewSubscription(topic, expressionType, expression string, version int64) Subscription {
	s := Subscription{Topic: topic, Expression: expression, ExpressionType: expressionType, Version: version}
	if expressionType == ExpressionSQL92 {
		return s
	}
	s.ExpressionType = ExpressionTag
	if s.Tags = ParseTags(expression); len(s.Tags) == 0 {
		s.Expression = AllTags
	}
	for _, tag := range s.Tags {
		s.TagCodes = append(s.TagCodes, TagCode(JavaHash(tag)))
	}
	return s
}

// TagCode is the JavaHash of a tag.
type TagCode int32

// UnmarshalJSON also takes the quoted and 64-bit numbers that rocketmq-client-go writes.
func (c *TagCode) UnmarshalJSON(data []byte) error {
	n, err := strconv.ParseInt(string(bytes.Trim(data, `"`)), 10, 64)
	*c = TagCode(n)
	return err
}

// CheckFilter is the body of ReqCheckFilter.
type CheckFilter struct {
	ClientID     string       `json:"clientId"`
	Group        string       `json:"group"`
	Subscription Subscription `json:"subscriptionData"`
}

// GroupMembers answers ReqGroupMembers.
type GroupMembers struct {
	ClientIDs []string `json:"consumerIdList"`
}

// LockQueues is the body of ReqLockQueues and ReqUnlockQueues.
type LockQueues struct {
	Group    string  `json:"consumerGroup"`
	ClientID string  `json:"clientId"`
	Queues   []Queue `json:"mqSet"`
}

// LockedQueues answers ReqLockQueues.
type LockedQueues struct {
	Queues []Queue `json:"lockOKMQSet"`
}

// OffsetTable answers ReqResetOffsets, and is the body of ReqResetClientOffsets.
type OffsetTable struct {
	Offsets QueueMap[int64] `json:"offsetTable"`
}

// ReportedOffsets answers ReqReportOffsets.
type ReportedOffsets struct {
	Offsets QueueMap[int64] `json:"messageQueueTable"`
}

// QueryAssignment is the body of ReqQueryAssignment.
type QueryAssignment struct {
	Topic    string `json:"topic"`
	Group    string `json:"consumerGroup"`
	ClientID string `json:"clientId"`
	Strategy string `json:"strategyName"`
	Model    string `json:"messageModel"`
}

// Assignments answers ReqQueryAssignment. A nil list means "keep what you have", an empty one "release everything".
type Assignments struct {
	Assignments []Assignment `json:"messageQueueAssignments,omitempty"`
}

type Assignment struct {
	Queue Queue  `json:"messageQueue"`
	Mode  string `json:"mode"`
}

// RequestMode is the body of ReqSetRequestMode.
type RequestMode struct {
	Topic       string `json:"topic"`
	Group       string `json:"consumerGroup"`
	Mode        string `json:"mode"`
	ShareQueues int32  `json:"popShareQueueNum"`
}
