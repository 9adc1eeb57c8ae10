package outbox_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
)

func TestNewRefusesBadSettings(t *testing.T) {
	db := new(sql.DB)
	_, err := outbox.New(nil, outbox.SQLite)
	require.ErrorContains(t, err, "database is nil")
	_, err = outbox.New(db, 0)
	require.ErrorContains(t, err, "dialect")
	for want, options := range map[string][]outbox.Option{
		"is nil":           {nil},
		"WithRetention":    {outbox.WithRetention(0)},
		"WithPollInterval": {outbox.WithPollInterval(-1)},
		"WithMaxBodySize":  {outbox.WithMaxBodySize(0)},
		"two tables":       {outbox.WithTables("a", "A"), outbox.WithTables("a", "a_relay")},
		"table name": {
			outbox.WithTables("", "b"), outbox.WithTables("a", "b."), outbox.WithTables("a.b.c", "d"),
			outbox.WithTables("a\x00", "b"), outbox.WithTables("\xff", "b"), outbox.WithTables(strings.Repeat("a", 58), "b"),
		},
	} {
		for _, option := range options {
			_, err := outbox.New(db, outbox.Postgres, option)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestSchemaMakesTablesOfAnyName(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, from source) {
		s := &scene{source: from, t: t, db: from.open(t)}
		schema := map[outbox.Dialect]string{outbox.SQLite: "main", outbox.Postgres: "public"}[from.Dialect]
		if from.Dialect == outbox.MySQL {
			schema = from.Name[strings.LastIndex(from.Name, "/")+1:]
		}
		s.Box = s.another(outbox.WithTables(schema+".Out \"`'; -- ? $1 %s {now} 箱", "select"), outbox.WithRetention(time.Millisecond))
		for statement := range strings.SplitSeq(s.Schema(), ";\n\n") {
			s.exec(statement)
		}
		forward := s.Once("forward", func(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error { return s.Send(ctx, tx, &d.Message) })
		require.NoError(t, forward(t.Context(), &rocketmq.Delivery{ID: "1", Message: *keyed("k", "too large")}))

		s.relay(newProducer(t, startCluster(t).Client(), tinyBodies))
		s.untilBacklog(1, 1, 1)
		require.NoError(t, s.Discard(t.Context(), s.failures()[0].Seq))
		s.commit(keyed("k", "m"))
		s.untilEmpty()
	})
}

func TestEveryProcessMayCreateTheTablesAtOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, from source) {
		s := &scene{source: from, t: t, db: from.open(t)}
		require.NoError(t, s.db.PingContext(t.Context()))
		var all errgroup.Group
		for range 8 {
			box := s.another()
			all.Go(func() error { return box.CreateTables(t.Context()) })
		}
		require.NoError(t, all.Wait())
	})
}

func TestCreateTablesDoesNotWaitForAnOpenTransaction(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		if s.Dialect == outbox.SQLite {
			t.Skip("SQLite has one writer")
		}
		tx := s.begin(keyed("k", "m"))
		ctx, cancel := context.WithTimeout(t.Context(), patience/4)
		defer cancel()
		require.NoError(t, s.CreateTables(ctx))
		require.NoError(t, tx.Commit())
	})
}

func TestAnotherFormatIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		cluster := startCluster(t)
		stopped := make(chan error, 1)
		go func() {
			stopped <- s.another(outbox.WithLeaseTime(shortLease)).Relay(t.Context(), newProducer(t, cluster.Client()))
		}()
		s.commit(keyed("k", "m"))
		s.untilEmpty()
		s.exec("UPDATE rocketmq_outbox_relay SET format = 2")
		require.ErrorContains(t, <-stopped, "have format 2")
		require.ErrorContains(t, s.CreateTables(t.Context()), "have format 2")
	})
}

func TestSettingsThatBreakAPromiseAreRefused(t *testing.T) {
	t.Parallel()
	refuses := func(t *testing.T, from source, want string) {
		box, err := outbox.New(from.open(t), from.Dialect)
		require.NoError(t, err)
		require.ErrorContains(t, box.CreateTables(t.Context()), want)
		require.ErrorContains(t, box.Relay(t.Context(), sendFunc(nil)), want)
	}
	t.Run("sqlite", func(t *testing.T) {
		refuses(t, source{outbox.SQLite, "sqlite", filepath.Join(t.TempDir(), "test.db")}, "set busy_timeout")
	})
	t.Run("mysql", func(t *testing.T) {
		from := newDatabase(t, outbox.MySQL)
		refuses(t, source{from.Dialect, from.Driver, from.Name + "?autocommit=0"}, "need autocommit")

		db := from.open(t)
		db.SetMaxOpenConns(1)
		s := &scene{source: from, t: t, db: db}
		s.exec("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED")
		require.ErrorContains(t, s.another().Relay(t.Context(), sendFunc(nil)), "READ UNCOMMITTED")
	})
}
