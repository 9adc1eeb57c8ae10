package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

const (
	topic      = "orders"
	patience   = 60 * time.Second
	shortLease = 400 * time.Millisecond
)

var dialects = []struct {
	name    string
	dialect outbox.Dialect
}{{"sqlite", outbox.SQLite}, {"postgres", outbox.Postgres}, {"mysql", outbox.MySQL}}

// source is how to open one empty database.
type source struct {
	Dialect      outbox.Dialect
	Driver, Name string
}

func newDatabase(t testing.TB, dialect outbox.Dialect) source {
	if dialect != outbox.SQLite {
		return serverDatabase(t, dialect)
	}
	return source{dialect, "sqlite", filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_txlock=immediate"}
}

func (from source) open(t testing.TB) *sql.DB {
	db, err := sql.Open(from.Driver, from.Name)
	require.NoError(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

// scene is a database with the tables, and a Box on it.
type scene struct {
	*outbox.Box
	source
	t  testing.TB
	db *sql.DB
}

func newScene(t testing.TB, from source, options ...outbox.Option) *scene {
	s := &scene{source: from, t: t, db: from.open(t)}
	s.Box = s.another(options...)
	require.NoError(t, s.CreateTables(t.Context()))
	return s
}

// another returns the Box of another process.
func (s *scene) another(options ...outbox.Option) *outbox.Box {
	logger := outbox.WithSlog(slog.New(slog.NewTextHandler(s.t.Output(), nil)))
	box, err := outbox.New(s.db, s.Dialect, append([]outbox.Option{logger}, options...)...)
	require.NoError(s.t, err)
	return box
}

func onEachDatabase(t *testing.T, test func(*testing.T, source)) {
	t.Parallel()
	for _, d := range dialects {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, d.dialect))
		})
	}
}

func onEach(t *testing.T, test func(*testing.T, *scene)) {
	onEachDatabase(t, func(t *testing.T, from source) { test(t, newScene(t, from)) })
}

func (s *scene) exec(statement string) {
	s.t.Helper()
	_, err := s.db.ExecContext(s.t.Context(), statement)
	require.NoError(s.t, err)
}

func (s *scene) number(query string) (n int) {
	s.t.Helper()
	require.NoError(s.t, s.db.QueryRowContext(s.t.Context(), query).Scan(&n))
	return n
}

// begin returns an open transaction with the messages.
func (s *scene) begin(messages ...*rocketmq.Message) *sql.Tx {
	s.t.Helper()
	tx, err := s.db.BeginTx(s.t.Context(), nil)
	require.NoError(s.t, err)
	for _, m := range messages {
		require.NoError(s.t, s.Send(s.t.Context(), tx, m))
	}
	return tx
}

func (s *scene) commit(messages ...*rocketmq.Message) {
	s.t.Helper()
	require.NoError(s.t, s.begin(messages...).Commit())
}

// relay runs a relay until stop or the end of the test.
func (s *scene) relay(sender producer.Sender) (stop func()) { return runRelay(s.t, s.Box, sender) }

func runRelay(t testing.TB, box *outbox.Box, sender producer.Sender) (stop func()) {
	return inBackground(t, func(ctx context.Context) error { return box.Relay(ctx, sender) })
}

func inBackground(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-result)
	})
	t.Cleanup(stop)
	return stop
}

func (s *scene) until(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

func (s *scene) backlog() outbox.Backlog {
	backlog, err := s.Backlog(s.t.Context())
	require.NoError(s.t, err)
	return backlog
}

func (s *scene) untilBacklog(messages, failed, parked int64) {
	s.t.Helper()
	s.until(fmt.Sprint("a backlog of ", messages, failed, parked), func() bool {
		backlog := s.backlog()
		return backlog.Messages == messages && backlog.Failed == failed && backlog.Parked == parked
	})
}

func (s *scene) untilEmpty() { s.t.Helper(); s.untilBacklog(0, 0, 0) }

func (s *scene) failures() (all []outbox.Failure) {
	for failure, err := range s.Failures(s.t.Context()) {
		require.NoError(s.t, err)
		all = append(all, failure)
	}
	return all
}

func startCluster(t testing.TB, options ...rmqtest.Option) *rmqtest.Cluster {
	return rmqtest.Start(t, append(options, rmqtest.WithTopic(topic, 4), rmqtest.WithWaitTimeout(patience))...)
}

func newProducer(t testing.TB, client *rocketmq.Client, options ...producer.Option) *producer.DefaultProducer {
	p, err := producer.New(client, options...)
	require.NoError(t, err)
	return p
}

func keyed(key, body string) *rocketmq.Message {
	return &rocketmq.Message{Topic: topic, ShardingKey: key, Body: []byte(body)}
}

// numbered returns messages of one key with the bodies from, from+1 and so on.
func numbered(key string, from, count int) (messages []*rocketmq.Message, bodies []string) {
	for i := from; i < from+count; i++ {
		messages, bodies = append(messages, keyed(key, fmt.Sprint(i))), append(bodies, fmt.Sprint(i))
	}
	return messages, bodies
}

// bodiesByKey has the first copy of each message, in the broker's order.
func bodiesByKey(stored []*rocketmq.Delivery) map[string][]string {
	bodies, seen := map[string][]string{}, map[string]bool{}
	for _, d := range stored {
		if !seen[d.ID] {
			seen[d.ID], bodies[d.ShardingKey] = true, append(bodies[d.ShardingKey], string(d.Body))
		}
	}
	return bodies
}

// sendFunc stands between a relay and its producer.
type sendFunc func(context.Context, *rocketmq.Message, ...producer.SendOption) (producer.Result, error)

func (f sendFunc) Send(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
	return f(ctx, m, options...)
}
