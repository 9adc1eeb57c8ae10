package locks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var orders = Key{"g", "orders", 1}

// logged is a table whose records reach the log at once. Its leases last a minute.
type logged struct {
	Table
	writes int
}

func (l *logged) lock(key Key, client string, second int64) bool {
	grant, granted := l.Lock(key, client, time.Unix(second, 0), time.Minute)
	if grant.Record != nil {
		l.writes++
		l.Apply([]Record{*grant.Record})
		l.Recorded([]Grant{grant})
	}
	return granted
}

func (l *logged) unlock(client string) {
	if record, held := l.Unlock(orders, client); held {
		l.Apply([]Record{record})
	}
}

func (l *logged) successor(second int64) *logged {
	next := new(logged)
	next.Restore(l.Records())
	next.TakeOver(time.Unix(second, 0), time.Minute)
	return next
}

func TestLeases(t *testing.T) {
	t.Parallel()
	var table logged
	require.True(t, table.lock(orders, "a", 0))
	require.False(t, table.lock(orders, "b", 59))
	require.True(t, table.lock(Key{"other", "orders", 1}, "b", 59), "groups do not share leases")
	require.True(t, table.lock(orders, "a", 59))
	require.False(t, table.lock(orders, "b", 118), "a renewal counts from when it was made")
	require.True(t, table.lock(orders, "b", 119))

	table.unlock("a")
	require.False(t, table.lock(orders, "a", 120), "a former holder cannot unlock its successor")
	table.unlock("b")
	require.True(t, table.lock(orders, "a", 120))

	table.Expire(time.Unix(179, 0))
	require.Len(t, table.leases, 1)
	table.Expire(time.Unix(180, 0))
	require.Empty(t, table.leases)
	table.Expire(time.Unix(210, 0))
	require.Empty(t, table.records)
}

func TestASuccessorHonoursEveryRenewalThoughFewAreWritten(t *testing.T) {
	t.Parallel()
	var table logged
	for second := int64(0); second < 300; second += 3 {
		require.True(t, table.lock(orders, "a", second))
		require.False(t, table.successor(second).lock(orders, "b", second+59))
		require.True(t, table.successor(second).lock(orders, "b", second+90))
	}
	require.Equal(t, 10, table.writes)
	require.True(t, table.successor(0).lock(orders, "b", 90), "the clock was set back")
}

func TestARenewalWaitsForARecordThatIsNotYetWritten(t *testing.T) {
	t.Parallel()
	var table Table
	lock := func() Grant {
		grant, _ := table.Lock(orders, "a", time.Unix(0, 0), time.Minute)
		return grant
	}
	first := lock()
	require.NotNil(t, lock().Record)
	table.Unlock(orders, "a")
	lock()
	table.Recorded([]Grant{first})
	require.NotNil(t, lock().Record, "the release follows that record in the log")
}
