package outbox_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

func benchEach(b *testing.B, bench func(*testing.B, *scene, producer.Sender)) {
	for _, d := range dialects {
		b.Run(d.name, func(b *testing.B) {
			bench(b, newScene(b, newDatabase(b, d.dialect)), newProducer(b, startCluster(b).Client()))
		})
	}
}

// fill stores count messages of 256 bytes, which take turns among the keys. They have only a thousand ids.
func (s *scene) fill(count, keys int) {
	before := s.number("SELECT COALESCE(MAX(seq), 0) FROM rocketmq_outbox")
	var messages []*rocketmq.Message
	for i := range min(count, 1000) {
		messages = append(messages, keyed(fmt.Sprint("key", i%keys), strings.Repeat("m", 256)))
	}
	s.commit(messages...)
	s.multiply(before, len(messages), count)
}

// multiply copies the rows after a number until there are count of them.
func (s *scene) multiply(after, have, count int) {
	const columns = "message_id, created_at, key_hash, hold, size, header, body"
	for ; have < count; have *= 2 {
		s.exec(fmt.Sprintf("INSERT INTO rocketmq_outbox (%s) SELECT %[1]s FROM rocketmq_outbox WHERE seq > %d ORDER BY seq LIMIT %d", columns, after, count-have))
	}
}

// fillParked fills an empty outbox with count messages of the key "key0", of which the first is parked.
func (s *scene) fillParked(count int) {
	s.fill(1, 1)
	s.exec("UPDATE rocketmq_outbox SET hold = key_hash, parked = 1, cause = 'refused'")
	s.multiply(0, 1, count)
}

// drain relays until count messages are sent and recorded.
func (s *scene) drain(sender producer.Sender, count int) {
	var sent atomic.Int64
	done := make(chan struct{})
	defer s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
		result, err := sender.Send(ctx, m, options...)
		if err == nil && sent.Add(1) == int64(count) {
			close(done)
		}
		return result, err
	}))()
	<-done
}

func reportRate(b *testing.B, count int, work func()) {
	began := time.Now()
	work()
	b.ReportMetric(float64(count)/time.Since(began).Seconds(), "msgs/s")
	b.ReportMetric(0, "ns/op")
}

// Each of these does a fixed amount of work, so run them with -benchtime 1x.

const drained = 20_000

func BenchmarkDrain(b *testing.B) {
	b.Run("row-by-row", func(b *testing.B) {
		benchEach(b, func(b *testing.B, s *scene, sender producer.Sender) {
			const count = 2000
			s.fill(count, 1000)
			reportRate(b, count, func() {
				for range count {
					var seq int
					var id string
					var header, body []byte
					require.NoError(b, s.db.QueryRow("SELECT seq, message_id, header, body FROM rocketmq_outbox ORDER BY seq LIMIT 1").Scan(&seq, &id, &header, &body))
					_, err := sender.Send(b.Context(), &rocketmq.Message{Topic: topic, ShardingKey: id, Body: body}, producer.WithID(id))
					require.NoError(b, err)
					s.exec(fmt.Sprint("DELETE FROM rocketmq_outbox WHERE seq = ", seq))
				}
			})
		})
	})
	for _, keys := range []int{1000, 1} {
		b.Run(fmt.Sprint("relay-keys=", keys), func(b *testing.B) {
			benchEach(b, func(b *testing.B, s *scene, sender producer.Sender) {
				s.fill(drained, keys)
				reportRate(b, drained, func() { s.drain(sender, drained) })
			})
		})
	}
}

func BenchmarkWithAMillionWaiting(b *testing.B) {
	benchEach(b, func(b *testing.B, s *scene, sender producer.Sender) {
		s.fill(1_000_000+drained, 1000)
		reportRate(b, drained, func() { s.drain(sender, drained) })
	})
}

func BenchmarkWithAMillionBehindAParkedMessage(b *testing.B) {
	benchEach(b, func(b *testing.B, s *scene, sender producer.Sender) {
		s.fillParked(1_000_000)
		s.fill(drained+drained/100, 1000) // with room for those of the parked key
		reportRate(b, drained, func() { s.drain(sender, drained) })
	})
}

// BenchmarkIdleRelay measures from a commit's return to the broker's answer.
func BenchmarkIdleRelay(b *testing.B) {
	benchEach(b, func(b *testing.B, s *scene, sender producer.Sender) {
		sent := make(chan time.Time, 1)
		s.relay(sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
			defer func() { sent <- time.Now() }()
			return sender.Send(ctx, m, options...)
		}))
		var millis []float64
		for range 101 {
			s.commit(keyed("k", "m"))
			committed := time.Now()
			millis = append(millis, (<-sent).Sub(committed).Seconds()*1000)
			time.Sleep(20*time.Millisecond + rand.N(20*time.Millisecond)) // so that commits fall anywhere between two polls
		}
		millis = slices.Sorted(slices.Values(millis[1:])) // The first has waited for the relay's start.
		b.ReportMetric(millis[len(millis)/2], "median-ms")
		b.ReportMetric(millis[len(millis)-1], "max-ms")
		b.ReportMetric(0, "ns/op")
	})
}
