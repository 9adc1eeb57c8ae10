package rocketmq_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestFilters(t *testing.T) {
	filter := rocketmq.Tags(" paid || shipped", "", "paid")
	require.Equal(t, "paid||shipped", filter.String())
	require.True(t, filter.MatchesTag("shipped"))
	require.False(t, filter.MatchesTag("pai"))
	require.False(t, filter.MatchesTag(""))
	for _, all := range []rocketmq.Filter{{}, rocketmq.Tags(), rocketmq.Tags("a", "*")} {
		require.Equal(t, rocketmq.All(), all)
		require.Equal(t, "*", all.String())
	}
	require.True(t, rocketmq.SQL("a = 'x'").IsSQL())
	require.True(t, rocketmq.SQL("a = 'x'").MatchesTag("any"))
}

func TestAQueueCanBeAJSONKey(t *testing.T) {
	offsets := map[rocketmq.Queue]int{{Topic: "%RETRY%g", Broker: "room/b", ID: 10}: 7}
	text, err := json.Marshal(offsets)
	require.NoError(t, err)
	require.JSONEq(t, `{"%RETRY%g/room/b/10":7}`, string(text))
	var back map[rocketmq.Queue]int
	require.NoError(t, json.Unmarshal(text, &back))
	require.Equal(t, offsets, back)
	for _, bad := range []string{"", "t", "t/1", "t/b/x", "t/b/99999999999"} {
		require.Error(t, new(rocketmq.Queue).UnmarshalText([]byte(bad)), bad)
	}
}

func FuzzQueueText(f *testing.F) {
	f.Add("t/b/1")
	f.Fuzz(func(t *testing.T, text string) {
		var queue, again rocketmq.Queue
		if queue.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(queue.String())))
			require.Equal(t, queue, again)
		}
	})
}

func TestADeliveryCanBeBuilt(t *testing.T) {
	d := &rocketmq.Delivery{ID: "id"}
	d.SetSystemProperty("CLUSTER", "old")
	d.SetSystemProperty("CLUSTER", "new")
	require.Equal(t, "new", d.SystemProperty("CLUSTER"))
	require.Empty(t, d.SystemProperty("DELAY"))
	require.Empty(t, d.OffsetID())
}

func TestCredentialsDoNotPrintTheirSecrets(t *testing.T) {
	c := rocketmq.Credentials{AccessKey: "app", SecretKey: "hush", SecurityToken: "hush"}
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", c, &c, c), "hush")
}
