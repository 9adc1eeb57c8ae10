// Package outage checks what package admin says while a broker is down. Its caller has a cluster of its own to stop one in.
package outage

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// OneOfTwoMasters needs a cluster of broker-a and broker-b, and the means to stop the latter.
func OneOfTwoMasters(t *testing.T, bed *testbed.Bed, stop func()) {
	ctx, topic, group := t.Context(), bed.Topic(t, 1), bed.Group(t)
	client := bed.Client(t)
	sender, err := producer.New(client, producer.WithoutFaultTolerance())
	require.NoError(t, err)
	for range 4 {
		_, err := sender.Send(ctx, &rocketmq.Message{Topic: topic, Body: []byte("x")})
		require.NoError(t, err)
	}
	before := admin.New(client)
	_, err = before.ResetOffsets(ctx, group, topic, admin.AtStart())
	require.NoError(t, err)
	bed.Eventually(t, "the whole lag", func() bool {
		lag, err := before.Lag(ctx, group)
		return err == nil && lag.Total == 4
	})
	require.ErrorContains(t, before.ForgetBroker(ctx, "broker-b"), "still registered")

	stopped := time.Now().Truncate(time.Second)
	stop()
	adm := admin.New(bed.Client(t)) // as a command does, it knows only what the cluster tells it
	bed.Eventually(t, "the broker to leave the routes", func() bool { return errors.Is(errorOf(adm.Brokers(ctx)), admin.ErrBrokerMissing) })

	for name, err := range callsOnAllBrokers(t, adm, topic, group) {
		var partial *admin.PartialError
		if assert.ErrorAs(t, err, &partial, name) && assert.Len(t, partial.Failures, 1, name) {
			f := partial.Failures[0]
			assert.Equal(t, "broker-b", f.Broker, name)
			assert.ErrorIs(t, f.Err, admin.ErrBrokerMissing, name)
			assert.WithinRange(t, f.MissingSince, stopped, time.Now(), name)
		}
	}
	lag, _ := adm.Lag(ctx, group)
	assert.EqualValues(t, 2, lag.Total, "the other broker's part is given, and neither reset nor deleted")
	_, err = adm.FindByOffset(ctx, rocketmq.Queue{Topic: topic, Broker: "broker-b"}, 0)
	assert.ErrorIs(t, err, admin.ErrBrokerMissing)
	assert.ErrorIs(t, adm.CreateTopic(ctx, topic, admin.TopicConfig{}), admin.ErrExists)
	findings, err := adm.Diagnose(ctx)
	require.NoError(t, err)
	require.NotEmpty(t, findings)
	assert.Equal(t, admin.BrokerMissing, findings[0].Kind)

	moved, err := adm.ResetOffsets(ctx, group, topic, admin.AtEnd(), admin.OnBrokers("broker-a"))
	require.NoError(t, err)
	assert.Len(t, moved, 1)

	require.NoError(t, adm.ForgetBroker(ctx, "broker-b"))
	_, err = adm.Lag(ctx, group)
	assert.NoError(t, err)
}

func callsOnAllBrokers(t *testing.T, adm *admin.Admin, topic, group string) map[string]error {
	ctx := t.Context()
	errs := map[string]error{
		"Brokers":         errorOf(adm.Brokers(ctx)),
		"BrokerStats":     errorOf(adm.BrokerStats(ctx)),
		"BrokerConfigs":   errorOf(adm.BrokerConfigs(ctx)),
		"Topics":          errorOf(adm.Topics(ctx)),
		"Routes":          errorOf(adm.Routes(ctx, topic)),
		"DescribeTopic":   errorOf(adm.DescribeTopic(ctx, topic)),
		"an unseen topic": errorOf(adm.DescribeTopic(ctx, "unseen")),
		"Groups":          errorOf(adm.Groups(ctx)),
		"an unseen group": errorOf(adm.DescribeGroup(ctx, "unseen")),
		"Lag":             errorOf(adm.Lag(ctx, group)),
		"Members":         errorOf(adm.Members(ctx, group)),
		"Producers":       errorOf(adm.Producers(ctx)),
		"DiagnoseGroup":   errorOf(adm.DiagnoseGroup(ctx, group)),
		"FindByID":        errorOf(adm.FindByID(ctx, topic, "7F00000106F24E0E2F2A7DA1D28B0000")),
		"FindByKey":       errorOf(adm.FindByKey(ctx, topic, "k")),
		"Trace":           errorOf(adm.Trace(ctx, "k")),
		"ResetOffsets":    errorOf(adm.ResetOffsets(ctx, group, topic, admin.AtEnd())),
		"CreateTopic":     adm.CreateTopic(ctx, testbed.Name(t), admin.TopicConfig{}),
		"DeleteTopic":     adm.DeleteTopic(ctx, topic),
		"DeleteGroup":     adm.DeleteGroup(ctx, group),
		"FindByTime":      nil,
		"DeadLetters":     nil,
	}
	for _, err := range adm.FindByTime(ctx, topic, time.Time{}, time.Time{}) {
		errs["FindByTime"] = errors.Join(errs["FindByTime"], err)
	}
	for _, err := range adm.DeadLetters(ctx, group, time.Time{}, time.Time{}) {
		errs["DeadLetters"] = errors.Join(errs["DeadLetters"], err)
	}
	return errs
}

func errorOf[T any](_ T, err error) error { return err }
