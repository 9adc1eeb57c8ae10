package locks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLeases(t *testing.T) {
	t.Parallel()
	var table Table
	q := Queue{"orders", 1}
	lock := func(group, client string, second int64) bool {
		return table.Lock(group, client, q, time.Unix(second, 0), time.Minute)
	}
	require.True(t, lock("g", "a", 0))
	require.False(t, lock("g", "b", 59))
	require.True(t, lock("other", "b", 59), "groups do not share leases")
	require.True(t, lock("g", "a", 59))
	require.False(t, lock("g", "b", 118), "a renewal counts from when it was made")
	require.True(t, lock("g", "b", 119))

	table.Unlock("g", "a", q)
	require.False(t, lock("g", "a", 120), "a former holder cannot unlock its successor")
	table.Unlock("g", "b", q)
	require.True(t, lock("g", "a", 120))

	table.Expire(time.Unix(179, 0))
	require.Len(t, table.leases, 1)
	table.Expire(time.Unix(180, 0))
	require.Empty(t, table.leases)
}
