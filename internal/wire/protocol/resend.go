package protocol

import "math"

// ResendHeader returns the header that sends a copy of r, with its body as stored, to a retry topic.
// The copy names firstTopic and id as its origin. It has no delay, no failed attempt and no limit on retries.
func (r *Record) ResendHeader(retryTopic, firstTopic, id string) SendRequest {
	properties := AppendPropertiesExcept(nil, r.Properties,
		// The broker would act on these again. A priority would pick the queue, and WAIT could skip the replicas.
		PropDelayLevel, PropTimerDelaySec, PropTimerDelayMs, PropTimerDeliverMs, PropHalfMessage, PropPriority, PropWait,
		// These describe an earlier delivery.
		PropPopReceipt, PropReconsumeTimes, PropMaxReconsumeTimes, PropRetryTopic, PropOriginMessageID,
		PropFailureCause, PropFailureAttempts, PropFailureTime)
	properties = AppendProperty(properties, PropRetryTopic, firstTopic)
	properties = AppendProperty(properties, PropOriginMessageID, id)
	return SendRequest{
		ProducerGroup: []byte(InnerProducerGroup), Topic: []byte(retryTopic), Properties: properties,
		SysFlag: r.SysFlag & (SysFlagCompressed | SysFlagCodecMask), Flag: r.Flag, BornTime: r.BornTime,
		MaxReconsumeTimes: math.MaxInt32,
	}
}
