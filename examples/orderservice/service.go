package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	eventsTopic    = "order-events"
	deadlinesTopic = "order-deadlines"
	shipmentsTopic = "order-shipments"

	flowGroup     = "order-flow"
	shippingGroup = "order-shipping"
)

var errWrongStatus = errors.New("the order's status does not allow that")

// carrier takes parcels, and returns an outcome for each. It may be given the same one again.
type carrier func(ctx context.Context, orderIDs []string) []error

// service takes orders, ships those that are paid in time, and cancels the rest.
type service struct {
	db       *sql.DB
	carrier  carrier
	box      *outbox.Box
	sender   producer.Sender
	flow     *consumer.PushConsumer
	shipping *consumer.PopConsumer
}

func newService(ctx context.Context, client *rocketmq.Client, db *sql.DB, payWithin time.Duration, c carrier) (_ *service, err error) {
	s := &service{db: db, carrier: c}
	if _, err = db.ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	if s.box, err = outbox.New(db, outbox.SQLite); err != nil {
		return nil, err
	}
	if s.sender, err = producer.New(client); err != nil {
		return nil, err
	}
	// A new group would otherwise skip what was sent before its first start.
	fromFirst := consumer.WithStart(consumer.FromFirst())
	if s.flow, err = consumer.NewPush(client, flowGroup, fromFirst, consumer.WithOrderedByKey()); err != nil {
		return nil, err
	}
	if s.shipping, err = consumer.NewPop(client, shippingGroup, fromFirst, consumer.WithBatchWait(100*time.Millisecond), consumer.WithMaxRetries(3)); err != nil {
		return nil, err
	}
	return s, errors.Join(
		s.box.CreateTables(ctx),
		s.flow.Subscribe(eventsTopic, rocketmq.All(), consumer.ByTag(map[string]consumer.Handler{
			placed: s.follow(deadlinesTopic, payWithin), paid: s.follow(shipmentsTopic, 0), cancelled: s.follow("", 0), shipped: s.follow("", 0),
		})),
		s.flow.Subscribe(deadlinesTopic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
			return unlessOvertaken(s.move(ctx, d.ShardingKey, placed, cancelled))
		}),
		s.shipping.SubscribeBatch(shipmentsTopic, rocketmq.All(), s.ship),
	)
}

// run works until ctx ends or a part fails. Every pod runs all three.
func (s *service) run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return s.box.Relay(ctx, s.sender) })
	parts.Go(func() error { return s.flow.Run(ctx) })
	parts.Go(func() error { return s.shipping.Run(ctx) })
	return parts.Wait()
}

// ready is the readiness endpoint.
func (s *service) ready(w http.ResponseWriter, _ *http.Request) {
	if err := errors.Join(s.flow.Healthy(), s.shipping.Healthy()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (s *service) place(ctx context.Context, id string, cents int) error {
	return s.change(ctx, `INSERT INTO orders VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, id, cents, placed)
}

func (s *service) pay(ctx context.Context, id string) error { return s.move(ctx, id, placed, paid) }

func (s *service) move(ctx context.Context, id, from, to string) error {
	return s.change(ctx, `UPDATE orders SET status = ? WHERE id = ? AND status = ?`, to, id, from)
}

// change writes an order and announces that: both happen, or neither.
// The write comes first and locks the order, so its events go out in commit order.
func (s *service) change(ctx context.Context, write string, args ...any) error {
	return inTransaction(ctx, s.db, func(tx *sql.Tx) error {
		var o order
		err := tx.QueryRowContext(ctx, write+` RETURNING id, cents, status`, args...).Scan(&o.ID, &o.Cents, &o.Status)
		if errors.Is(err, sql.ErrNoRows) {
			return errWrongStatus
		} else if err != nil {
			return fmt.Errorf("write the order: %w", err)
		}
		return s.send(ctx, tx, eventsTopic, o, 0)
	})
}

func (s *service) send(ctx context.Context, tx *sql.Tx, topic string, o order, delay time.Duration) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return s.box.Send(ctx, tx, &rocketmq.Message{Topic: topic, Tag: o.Status, ShardingKey: o.ID, Delay: delay, Body: body})
}

// follow makes a handler that adds an event to its order's history and sends a job, if there is a topic for one.
// Both happen once, however often the event is delivered.
func (s *service) follow(jobTopic string, delay time.Duration) consumer.Handler {
	return consumer.JSON(func(ctx context.Context, d *rocketmq.Delivery, o order) error {
		return s.box.Once(flowGroup, func(ctx context.Context, tx *sql.Tx, _ *rocketmq.Delivery) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO histories VALUES (?1, ?2) ON CONFLICT DO UPDATE SET statuses = statuses || ' ' || ?2`, o.ID, o.Status)
			if err != nil || jobTopic == "" {
				return err
			}
			return s.send(ctx, tx, jobTopic, o, delay)
		})(ctx, d)
	})
}

// ship hands a batch to the carrier. Only the parcels that fail are retried.
func (s *service) ship(ctx context.Context, batch []*rocketmq.Delivery) error {
	var ids []string
	for _, d := range batch {
		ids = append(ids, d.ShardingKey)
	}
	outcomes := s.carrier(ctx, ids)
	for i, err := range outcomes {
		if err == nil {
			outcomes[i] = unlessOvertaken(s.move(ctx, ids[i], paid, shipped))
		}
	}
	return &consumer.BatchError{Errors: outcomes}
}

// unlessOvertaken makes a job succeed whose order has moved on, as it has for a duplicate.
func unlessOvertaken(err error) error {
	if errors.Is(err, errWrongStatus) {
		return nil
	}
	return err
}
