package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	eventsTopic    = "order-events"
	deadlinesTopic = "order-deadlines"
	shipmentsTopic = "order-shipments"

	flowGroup     = "order-flow"
	deadlineGroup = "order-canceller"
	shippingGroup = "order-shipping"
)

var errWrongStatus = errors.New("the order's status does not allow that")

// service takes orders, ships those that are paid in time, and cancels the rest.
type service struct {
	db        *database
	payWithin time.Duration
	// dispatch hands a parcel to the carrier. It may be called again for the same order.
	dispatch func(context.Context, order) error

	events    *producer.TransactionalProducer
	jobs      producer.Sender
	flow      *consumer.PushConsumer
	canceller *consumer.PushConsumer
	shipping  *consumer.PopConsumer
}

func newService(client *rocketmq.Client, db *database, payWithin time.Duration, dispatch func(context.Context, order) error) (*service, error) {
	s := &service{db: db, payWithin: payWithin, dispatch: dispatch}
	// A new group would otherwise skip what was sent before its first start.
	fromFirst := consumer.WithStart(consumer.FromFirst())
	var err error
	if s.events, err = producer.NewTransactional(client, "order-service", []string{eventsTopic}, s.check); err != nil {
		return nil, err
	}
	if s.jobs, err = producer.New(client); err != nil {
		return nil, err
	}
	if s.flow, err = consumer.NewPush(client, flowGroup, fromFirst, consumer.WithOrdered()); err != nil {
		return nil, err
	}
	if s.canceller, err = consumer.NewPush(client, deadlineGroup, fromFirst); err != nil {
		return nil, err
	}
	if s.shipping, err = consumer.NewPop(client, shippingGroup, fromFirst, consumer.WithMaxRetries(3)); err != nil {
		return nil, err
	}
	return s, errors.Join(
		s.flow.Subscribe(eventsTopic, rocketmq.All(), decoded(s.follow)),
		s.canceller.Subscribe(deadlinesTopic, rocketmq.All(), decoded(s.cancelUnpaid)),
		s.shipping.Subscribe(shipmentsTopic, rocketmq.All(), decoded(s.ship)),
	)
}

// run works until ctx ends or a part fails.
func (s *service) run(ctx context.Context) error {
	// Handlers send transactions, so that producer stops only after they have drained.
	eventsCtx, stopEvents := context.WithCancel(context.WithoutCancel(ctx))
	answered := make(chan error, 1)
	go func() { answered <- s.events.Run(eventsCtx) }()

	consumers, ctx := errgroup.WithContext(ctx)
	for _, c := range []consumer.Subscriber{s.flow, s.canceller, s.shipping} {
		consumers.Go(func() error { return c.Run(ctx) })
	}
	err := consumers.Wait()
	stopEvents()
	return errors.Join(err, <-answered)
}

func (s *service) place(ctx context.Context, id string, cents int) error {
	return s.move(ctx, order{ID: id, Cents: cents}, absent, placed)
}

func (s *service) pay(ctx context.Context, id string) error {
	return s.move(ctx, s.db.order(id), placed, paid)
}

// move changes an order's status and announces that: both happen, or neither.
func (s *service) move(ctx context.Context, o order, from, to status) error {
	o.Status = to
	event, err := encode(eventsTopic, o)
	if err != nil {
		return err
	}
	event.ShardingKey = o.ID
	result, err := s.events.Send(ctx, event, func(_ context.Context, half producer.Result) (producer.State, error) {
		return commitIf(s.db.update(o, from, half.ID)), nil
	})
	if err == nil && result.State == producer.Rollback {
		return fmt.Errorf("order %s cannot become %s: %w", o.ID, to, errWrongStatus)
	}
	return err
}

// check answers the broker when it has not heard how a move ended.
func (s *service) check(_ context.Context, half *rocketmq.Delivery) (producer.State, error) {
	return commitIf(s.db.decide(half.ID)), nil
}

func commitIf(stored bool) producer.State {
	if stored {
		return producer.Commit
	}
	return producer.Rollback
}

// follow sees each order's events one at a time, and starts what comes next.
func (s *service) follow(ctx context.Context, o order) error {
	s.db.record(o)
	switch o.Status {
	case placed:
		return s.schedule(ctx, deadlinesTopic, o, s.payWithin)
	case paid:
		return s.schedule(ctx, shipmentsTopic, o, 0)
	default:
		return nil
	}
}

func (s *service) schedule(ctx context.Context, topic string, o order, delay time.Duration) error {
	job, err := encode(topic, o)
	if err != nil {
		return err
	}
	job.Delay = delay
	_, err = s.jobs.Send(ctx, job)
	return err
}

func (s *service) cancelUnpaid(ctx context.Context, o order) error {
	return unlessOvertaken(s.move(ctx, o, placed, cancelled))
}

func (s *service) ship(ctx context.Context, o order) error {
	if err := s.dispatch(ctx, o); err != nil {
		return err
	}
	return unlessOvertaken(s.move(ctx, o, paid, shipped))
}

// unlessOvertaken makes a job succeed whose order has moved on, as it has for a duplicate.
func unlessOvertaken(err error) error {
	if errors.Is(err, errWrongStatus) {
		return nil
	}
	return err
}

func encode(topic string, o order) (*rocketmq.Message, error) {
	body, err := json.Marshal(o)
	return &rocketmq.Message{Topic: topic, Tag: string(o.Status), Keys: []string{o.ID}, Body: body}, err
}

// decoded makes a handler of handle. No retry can mend a body that is not an order.
func decoded(handle func(context.Context, order) error) consumer.Handler {
	return func(ctx context.Context, d *rocketmq.Delivery) error {
		var o order
		if err := json.Unmarshal(d.Body, &o); err != nil {
			return consumer.DeadLetter(err)
		}
		return handle(ctx, o)
	}
}
