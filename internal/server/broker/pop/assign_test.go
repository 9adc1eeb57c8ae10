package pop_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestAssign(t *testing.T) {
	queues := []protocol.Queue{{BrokerName: "b", ID: 1}, {BrokerName: "b"}, {BrokerName: "a", ID: 2}, {BrokerName: "a", ID: 1}, {BrokerName: "a"}}
	for _, c := range []struct {
		mode     pop.Mode
		strategy string
		want     []string // for each member
	}{
		{pop.Mode{}, "AVG", []string{"a0 a1", "a2 b0", "b1"}},
		{pop.Mode{Share: 1}, "AVG_BY_CIRCLE", []string{"a0 b0", "a1 b1", "a2"}},
		{pop.Mode{}, "AVG", []string{"a0", "a1", "a2", "b0", "b1", ""}},
		{pop.Mode{Pop: true, Share: -1}, "AVG", []string{"a-1 b-1", "a-1 b-1", "a-1 b-1"}},
		{pop.Mode{Pop: true, Share: 2}, "AVG", []string{"a-1 b-1", "a-1 b-1", "a-1 b-1"}},
		{pop.Mode{Pop: true, Share: 1}, "AVG", []string{"a0 a1 a2 b0", "a2 b0 b1", "a0 a1 b1"}},
		{pop.Mode{Pop: true, Share: 1}, "AVG", []string{"a0", "a1", "a2", "b0", "b1", "a0"}},
	} {
		var members, got []string
		for i := range c.want {
			members = append(members, fmt.Sprint(len(c.want)-1-i))
		}
		for i := range members {
			own := pop.Assign(c.mode, c.strategy, queues, members, fmt.Sprint(i))
			require.NotNil(t, own)
			var names []string
			for _, q := range own {
				names = append(names, fmt.Sprintf("%s%d", q.BrokerName, q.ID))
			}
			got = append(got, strings.Join(names, " "))
		}
		require.Equal(t, c.want, got, "%+v %s", c.mode, c.strategy)
	}
	require.Nil(t, pop.Assign(pop.Mode{}, "CONFIG", queues, []string{"0"}, "0"))
	require.Nil(t, pop.Assign(pop.Mode{}, "AVG", queues, nil, "0"))
	require.Equal(t, []protocol.Queue{}, pop.Assign(pop.Mode{}, "AVG", queues, []string{"0"}, "stranger"))
}
