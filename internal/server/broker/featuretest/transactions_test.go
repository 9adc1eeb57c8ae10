package featuretest

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	commit   = protocol.SysFlagCommit
	rollback = protocol.SysFlagRollback
)

func half(body string, properties ...string) message {
	return message{body: body, queue: 2, properties: append(properties, protocol.PropHalfMessage, "true", protocol.PropProducerGroup, group)}
}

func end(logOffset int64, outcome int32) *remoting.Command {
	return protocol.NewRequest(protocol.ReqEndTransaction, &protocol.EndTransactionRequest{ProducerGroup: group, LogOffset: logOffset, Outcome: outcome}, nil)
}

// slowChecks leaves checks to the test's clock alone.
func slowChecks(c *broker.Config) {
	c.TransactionTimeout, c.TransactionCheckInterval, c.TransactionCheckMax = time.Hour, time.Hour, 2
}

func (r *rig) joinAsProducer() {
	r.t.Helper()
	r.ok(protocol.ReqHeartbeat, nil, protocol.EncodeBody(protocol.Heartbeat{ClientID: "producer", Producers: []protocol.ProducerData{{Group: group}}}))
}

func (r *rig) nextCheck() (header protocol.CheckTransactionRequest, record protocol.Record) {
	r.t.Helper()
	r.await("a check", func() bool { return len(r.checks) > 0 })
	check := <-r.checks
	require.NoError(r.t, protocol.DecodeHeader(check, &header))
	return header, r.decode(check.Body)[0]
}

func TestTransactionIsSettledOnce(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		kept, dropped := r.logOffset(r.send(half("kept"))), r.logOffset(r.send(half("dropped")))
		r.expect(protocol.Success, end(kept, 0))
		r.expect(protocol.Success, end(dropped, rollback))
		interrupt()
		r.holds(topic, 2)

		r.expect(protocol.Success, end(kept, commit))
		r.crash()
		r.expect(protocol.Success, end(kept, commit))
		r.expect(protocol.IllegalOperation, end(kept, rollback))
		r.expect(protocol.IllegalOperation, end(dropped, commit))
		delivered := r.holds(topic, 2, "kept")[0]
		require.Equal(t, commit, delivered.SysFlag&protocol.SysFlagTransactionMask)
		require.Equal(t, kept, delivered.PreparedOffset)
	})
}

func TestConcurrentEndsAgree(t *testing.T) {
	t.Parallel()
	r := newRig(t, syncFlush)
	var committed []string
	for i := range 10 {
		handle := r.logOffset(r.send(half(strconv.Itoa(i))))
		a, b, c := r.begin(end(handle, commit)), r.begin(end(handle, rollback)), r.begin(end(handle, commit))
		first, contrary, second := a().Code, b().Code, c().Code
		require.Equal(t, first, second)
		require.ElementsMatch(t, []int32{protocol.Success, protocol.IllegalOperation}, []int32{first, contrary})
		if first == protocol.Success {
			committed = append(committed, strconv.Itoa(i))
		}
	}
	r.holds(topic, 2, committed...)
}

func TestRestartedProducerIsAsked(t *testing.T) {
	interruptions(t, func(t *testing.T, r *rig, interrupt func()) {
		r.send(half("open"))
		interrupt()
		for range 2 * r.config.TransactionCheckMax {
			r.clock.Advance(time.Minute)
		}
		r.joinAsProducer()
		header, record := r.nextCheck()
		require.Equal(t, "1", property(record, protocol.PropCheckTimes), "checks with nobody to ask do not count")
		require.Equal(t, topic, string(record.Topic))
		require.Equal(t, group, property(record, protocol.PropProducerGroup))
		require.Equal(t, "id-open", header.MessageID)
		r.expect(protocol.Success, end(header.LogOffset, commit))
		r.holds(topic, 2, "open")
	})
}

func TestUnansweredChecksGiveUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, slowChecks)
	r.send(half("immune", protocol.PropCheckImmunitySec, "86400"))
	handle := r.logOffset(r.send(half("stuck")))
	for _, count := range []string{"1", "2"} {
		r.joinAsProducer()
		r.clock.Advance(61 * time.Minute)
		_, record := r.nextCheck()
		require.Equal(t, "stuck", string(record.Body))
		require.Equal(t, count, property(record, protocol.PropCheckTimes))
		require.NoError(t, r.broker.Close())
		r.start()
	}
	r.clock.Advance(61 * time.Minute)
	require.Equal(t, topic, property(r.holds(protocol.GivenUpHalfTopic, 0, "stuck")[0], protocol.PropRealTopic))
	r.expect(protocol.IllegalOperation, end(handle, commit))

	r.clock.Advance(72 * time.Hour)
	r.holds(protocol.GivenUpHalfTopic, 0, "stuck", "immune")
	r.holds(topic, 2)
}

func (r *rig) hasTopic(name string) func() bool {
	return func() bool {
		return r.begin(protocol.NewRequest(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: name}, nil))().Code == protocol.Success
	}
}

func TestTransactionRefusals(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.expect(protocol.MessageIllegal, message{body: "no group", properties: []string{protocol.PropHalfMessage, "true"}}.request())
	r.expect(protocol.SystemError, end(r.logOffset(r.send(message{body: "plain"})), commit))

	handle := r.logOffset(r.send(half("open")))
	r.expect(protocol.InvalidParameter, end(handle, 5))
	r.expect(protocol.SystemError, protocol.NewRequest(protocol.ReqEndTransaction,
		&protocol.EndTransactionRequest{ProducerGroup: "other", LogOffset: handle, Outcome: commit}, nil))
	r.recreateTopic()
	r.expect(protocol.SystemError, end(handle, commit))
	r.holds(topic, 2)
}
