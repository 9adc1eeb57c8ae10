package mocks_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/golang/mock/gomock"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/mocks"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// bill is the application code under test. It takes interfaces, which the real consumer and producer satisfy.
func bill(orders consumer.Subscriber, invoices producer.Sender) error {
	return orders.Subscribe("orders", rocketmq.Tags("paid"), func(ctx context.Context, order *rocketmq.Delivery) error {
		_, err := invoices.Send(ctx, &rocketmq.Message{Topic: "invoices", Body: order.Body})
		if err != nil {
			return fmt.Errorf("bill order %s: %w", order.Body, err)
		}
		return nil
	})
}

func TestAnOrderIsRetriedUntilItsInvoiceIsStored(t *testing.T) {
	controller := gomock.NewController(t)
	orders, invoices := mocks.NewMockSubscriber(controller), mocks.NewMockSender(controller)

	var handle consumer.Handler
	orders.EXPECT().Subscribe("orders", rocketmq.Tags("paid"), gomock.Any()).
		Do(func(_ string, _ rocketmq.Filter, handler consumer.Handler) { handle = handler })
	invoice := &rocketmq.Message{Topic: "invoices", Body: []byte("o-1")}
	gomock.InOrder(
		invoices.EXPECT().Send(gomock.Any(), invoice).Return(producer.Result{}, rocketmq.ErrOutcomeUnknown),
		invoices.EXPECT().Send(gomock.Any(), invoice).Return(producer.Result{ID: "stored"}, nil),
	)

	require.NoError(t, bill(orders, invoices))
	order := &rocketmq.Delivery{Message: rocketmq.Message{Topic: "orders", Body: []byte("o-1")}, Attempt: 1}
	require.ErrorIs(t, handle(t.Context(), order), rocketmq.ErrOutcomeUnknown)
	require.NoError(t, handle(t.Context(), order))
}
