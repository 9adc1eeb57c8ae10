package admin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestASendComesFirstWhateverItsClockSaid(t *testing.T) {
	events := new(Admin).traceEvents([]traceStep{
		{Type: protocol.TraceSubBefore, MessageID: "a", Time: 1000},
		{Type: protocol.TracePub, MessageID: "a", Time: 1001},
	})
	require.Equal(t, []TraceKind{TraceSend, TraceDelivery}, []TraceKind{events[0].Kind, events[1].Kind})
}
