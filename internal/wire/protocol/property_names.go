package protocol

import "strings"

// The properties that brokers and client libraries set or obey.
const (
	PropUniqueKey = "UNIQ_KEY"
	PropTag       = "TAGS"
	PropKeys      = "KEYS"
	PropWait      = "WAIT"

	PropDelayLevel     = "DELAY"
	PropTimerDelaySec  = "TIMER_DELAY_SEC"
	PropTimerDelayMs   = "TIMER_DELAY_MS"
	PropTimerDeliverMs = "TIMER_DELIVER_MS"
	PropTimerOutMs     = "TIMER_OUT_MS"
	PropRealTopic      = "REAL_TOPIC"
	PropRealQueueID    = "REAL_QID"

	PropHalfMessage      = "TRAN_MSG"
	PropProducerGroup    = "PGROUP"
	PropCheckImmunitySec = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropCheckTimes       = "TRANSACTION_CHECK_TIMES"
	PropTransactionID    = "__transactionId__"
	// PropCheckGroup is this SDK's own. Over gRPC it stands in for PropProducerGroup, which is always the topic there.
	PropCheckGroup = "__CHECK_GROUP"

	PropRetryTopic        = "RETRY_TOPIC"
	PropOriginMessageID   = "ORIGIN_MESSAGE_ID"
	PropReconsumeTimes    = "RECONSUME_TIME"
	PropMaxReconsumeTimes = "MAX_RECONSUME_TIMES"

	// PropBornHost names the producer where another host has sent the message for it.
	PropBornHost = "__BORNHOST"

	PropCluster = "CLUSTER"
	PropRegion  = "MSG_REGION"
	PropTraceOn = "TRACE_ON"

	PropCorrelationID = "CORRELATION_ID"
	PropReplyToClient = "REPLY_TO_CLIENT"
	PropTTL           = "TTL"
	PropMessageType   = "MSG_TYPE"
	PropPushReplyTime = "PUSH_REPLY_TIME"

	PropPopReceipt   = "POP_CK"
	PropFirstPopTime = "1ST_POP_TIME"
	PropOriginGroup  = "ORIGIN_GROUP"

	PropPriority   = "_SYS_MSG_PRIORITY_"
	PropInstanceID = "INSTANCE_ID"
	// PropShardingKey is the ordering key as 5.x knows it; it cancels a priority.
	PropShardingKey = "__SHARDINGKEY"
	// PropClientGoShardingKey is the ordering key as rocketmq-client-go writes it.
	PropClientGoShardingKey = "SHARDING_KEY"
)

// IsSystemProperty reports whether name belongs to RocketMQ rather than to the application.
func IsSystemProperty(name string) bool {
	switch name {
	case PropUniqueKey, PropTag, PropKeys, PropWait,
		PropDelayLevel, PropTimerDelaySec, PropTimerDelayMs, PropTimerDeliverMs, PropTimerOutMs, PropRealTopic, PropRealQueueID,
		PropHalfMessage, PropProducerGroup, PropCheckImmunitySec, PropCheckTimes, PropTransactionID, PropCheckGroup,
		PropRetryTopic, PropOriginMessageID, PropReconsumeTimes, PropMaxReconsumeTimes,
		PropFailureCause, PropFailureAttempts, PropFailureTime,
		PropCluster, PropRegion, PropTraceOn,
		PropCorrelationID, PropReplyToClient, PropTTL, PropMessageType, PropPushReplyTime,
		PropPopReceipt, PropFirstPopTime, PropOriginGroup,
		PropPriority, PropInstanceID, PropShardingKey, PropClientGoShardingKey,
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_DEL_UNIQKEY", "TIMER_DELAY_LEVEL", "TIMER_ROLL_LABEL",
		"TRAN_PREPARED_QUEUE_OFFSET", "TRANS_OFFSET", "MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "ARRIVE_TIME",
		"__LITE_TOPIC", "INNER_NUM", "INNER_BASE", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET",
		PropBornHost, "BORN_TIMESTAMP", "TRACE_CONTEXT", "__CRC32#", "DUP_INFO",
		"BUYER_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG", "EXTEND_UNIQ_INFO", "POP_CK_OFFSET",
		"PROPERTY_FORWARD_QUEUE_ID", "REDIRECT", "DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID":
		return true
	}
	return strings.HasPrefix(name, "__RMQ.TRANSIENT.")
}
