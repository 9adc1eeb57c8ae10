// Package outbox sends RocketMQ messages from SQL transactions, and handles
// them in SQL transactions, on PostgreSQL, MySQL, MariaDB and SQLite.
//
// [Box.Send] stores a message with the application's own rows, so that both
// are committed or neither. [Box.Relay] takes the committed ones to the broker,
// at least once and each sharding key in order. [Box.Once] is the other end: it
// makes a handler's writes happen once, however often a message is delivered.
//
// The package imports no driver. The application opens the database.
package outbox

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// Box is the outbox and the inbox in one database. It is safe for concurrent use.
type Box struct {
	settings
	db      *sql.DB
	dialect *dialect
	names   *strings.Replacer // fills in a statement's tables and the dialect's phrases

	nextPrune atomic.Int64 // in Unix milliseconds
}

// Option changes how [New] sets up a Box.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

type settings struct {
	outboxTable, inboxTable string
	retention               time.Duration
	pollInterval            time.Duration
	leaseTime               time.Duration
	limits                  []producer.Option
	propagator              propagation.TextMapPropagator
	logger                  *slog.Logger
}

// WithTables names the tables. A third has the outbox's name and "_relay".
// A name may begin with a schema and a dot, and each part is quoted. The
// defaults are "rocketmq_outbox" and "rocketmq_inbox".
func WithTables(outbox, inbox string) Option {
	return option(func(s *settings) { s.outboxTable, s.inboxTable = outbox, inbox })
}

// WithRetention sets how long [Box.Once] remembers a message. It must outlast
// any redelivery. The default is 14 days; brokers keep messages for 3 by default.
func WithRetention(retention time.Duration) Option {
	return option(func(s *settings) { s.retention = retention })
}

// WithPollInterval sets how often the one working relay looks into an empty
// outbox. The default is 20 ms.
func WithPollInterval(interval time.Duration) Option {
	return option(func(s *settings) { s.pollInterval = interval })
}

// WithMaxBodySize sets the largest body that [Box.Send] takes. It should equal
// the producer's [producer.WithMaxBodySize]. The default is 4 MiB.
func WithMaxBodySize(bytes int) Option {
	return option(func(s *settings) { s.limits = []producer.Option{producer.WithMaxBodySize(bytes)} })
}

// WithPropagator sets how trace context is written to a message's properties
// and read from them. The default is W3C trace context and baggage, as in otelrmq.
func WithPropagator(propagator propagation.TextMapPropagator) Option {
	return option(func(s *settings) { s.propagator = propagator })
}

// WithSlog sets where failures in the background are logged. The default is [slog.Default].
func WithSlog(logger *slog.Logger) Option { return option(func(s *settings) { s.logger = logger }) }

// New returns a Box on the database. It does no I/O: see [Box.CreateTables].
func New(db *sql.DB, dialect Dialect, options ...Option) (*Box, error) {
	b := &Box{db: db, dialect: dialect.phrases(), settings: settings{
		outboxTable: "rocketmq_outbox", inboxTable: "rocketmq_inbox",
		retention: 14 * 24 * time.Hour, pollInterval: 20 * time.Millisecond, leaseTime: 4 * time.Second,
	}}
	for _, o := range options {
		if o == nil {
			return nil, errors.New("outbox: an option is nil")
		}
		o.apply(&b.settings)
	}
	if err := b.check(); err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	if b.propagator == nil {
		b.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	b.logger = cmp.Or(b.logger, slog.Default()).With("outbox", b.outboxTable)
	b.names = b.dialect.replacer(b.outboxTable, b.inboxTable)
	return b, nil
}

func (b *Box) check() error {
	switch {
	case b.db == nil:
		return errors.New("the database is nil")
	case b.dialect == nil:
		return errors.New("the dialect must be Postgres, MySQL or SQLite")
	case b.retention <= 0:
		return errors.New("WithRetention needs a positive duration")
	case b.pollInterval <= 0:
		return errors.New("WithPollInterval needs a positive duration")
	case strings.EqualFold(b.inboxTable, b.outboxTable), strings.EqualFold(b.inboxTable, b.outboxTable+relaySuffix):
		return fmt.Errorf("WithTables gives two tables the name %q", b.inboxTable)
	}
	smallest := &rocketmq.Message{Topic: "t", Body: []byte{0}}
	return cmp.Or(checkTableName(b.outboxTable), checkTableName(b.inboxTable), producer.Validate(smallest, b.limits...))
}
