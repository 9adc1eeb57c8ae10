package outbox_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// rowsRead is the server's count of the rows that this scene's one connection has read from the outbox.
func (s *scene) rowsRead() (total int) {
	if s.Dialect == outbox.Postgres {
		if s.number("SELECT current_setting('server_version_num')::int") < 150000 {
			s.t.Skip("before 15, PostgreSQL publishes its counts late")
		}
		s.exec("SELECT pg_stat_force_next_flush()")
		return s.number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'rocketmq_outbox'")
	}
	rows, err := s.db.Query("SHOW SESSION STATUS LIKE 'Handler_read%'")
	require.NoError(s.t, err)
	defer rows.Close()
	for rows.Next() {
		var name string
		var count int
		require.NoError(s.t, rows.Scan(&name, &count))
		total += count
	}
	require.NoError(s.t, rows.Err())
	return total
}

func TestAPageDoesNotReadTheRestOfTheBacklog(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		if s.Dialect == outbox.SQLite {
			t.Skip("SQLite does not count the rows that it reads")
		}
		const backlog = 20_000
		s.fillParked(backlog)
		s.fill(backlog, 1000)
		s.exec(map[outbox.Dialect]string{outbox.Postgres: "ANALYZE", outbox.MySQL: "ANALYZE TABLE"}[s.Dialect] + " rocketmq_outbox")
		s.db.SetMaxOpenConns(1)
		before := s.rowsRead()
		require.NoError(t, s.SendTwoPages(t.Context(), sendFunc(func(context.Context, *rocketmq.Message, ...producer.SendOption) (producer.Result, error) {
			return producer.Result{}, nil
		})))
		read := s.rowsRead() - before
		require.EqualValues(t, 2*backlog-499, s.backlog().Messages, "all of the page but the parked key's one row")
		require.Greater(t, read, 1000)
		require.Less(t, read, 5000)
	})
}
