package protocol

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAResentCopyKeepsNothingThatABrokerWouldActOnAgain(t *testing.T) {
	stored := Record{SysFlag: SysFlagCompressed | SysFlagZlib | SysFlagCommit}
	for _, name := range []string{
		"own", PropTag, PropDelayLevel, PropTimerDelaySec, PropTimerDelayMs, PropTimerDeliverMs, PropHalfMessage, PropPriority, PropWait,
		PropPopReceipt, PropReconsumeTimes, PropMaxReconsumeTimes, PropRetryTopic, PropOriginMessageID,
	} {
		stored.Properties = AppendProperty(stored.Properties, name, "1")
	}
	header := stored.ResendHeader("%RETRY%billing", "orders", "ID")
	assert.Equal(t, map[string]string{"own": "1", PropTag: "1", PropRetryTopic: "orders", PropOriginMessageID: "ID"},
		maps.Collect(Properties(string(header.Properties))))
	assert.EqualValues(t, SysFlagCompressed|SysFlagZlib, header.SysFlag)
}
