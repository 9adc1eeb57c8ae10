package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/check"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

func TestThroughAProxyAKeyMayMoveOnlyWhileRoutesChange(t *testing.T) {
	for kind, want := range map[history.FaultKind][]check.Anomaly{history.KillBroker: nil, history.KillProxy: {check.KeyMoved}} {
		h := newSample()
		h.Rules.ProxyPicksQueues = true
		for i := range h.Sends {
			h.Sends[i].Queue.Broker = 0
		}
		h.call(history.OrderedPop, 10).Queue.Broker = 'b'
		h.fault(kind, 9500*ms, s)
		assert.Equal(t, want, check.History(&h.History).Anomalies(), kind)
	}
}
