package console

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

// tail is what is left of a queue that is being read backwards.
type tail struct {
	admin.QueueRange // MaxOffset moves down. LastStoredAt is no earlier than the message before it.
	message          *rocketmq.Delivery
}

func (t *tail) isEmpty() bool { return t.MaxOffset <= t.MinOffset }

// newest merges the queues backwards from their ends, and reads a queue only when it may hold the next message.
func (s *session) newest(ctx context.Context, topic, after string) (l listing, _ error) {
	detail, failed := s.admin.DescribeTopic(ctx, topic)
	all, err := tailsOf(detail.Queues, after)
	if err != nil {
		return l, err
	}
	for tails := slices.Clone(all); ; {
		if tails = slices.DeleteFunc(tails, (*tail).isEmpty); len(tails) == 0 {
			return l, failed
		}
		if len(l.Messages) == pageSize {
			l.Next = endsOf(all)
			return l, failed
		}
		t := slices.MaxFunc(tails, func(a, b *tail) int { return a.LastStoredAt.Compare(b.LastStoredAt) })
		if t.message != nil {
			l.Messages = append(l.Messages, summaryOf(t.message))
			t.message, t.MaxOffset = nil, t.MaxOffset-1
			continue
		}
		d, err := s.admin.FindByOffset(ctx, t.Queue, t.MaxOffset-1)
		if err != nil {
			t.MinOffset = t.MaxOffset
			if !errors.Is(err, admin.ErrNotFound) { // retention may have come first
				failed = worstError(failed, &admin.PartialError{Failures: []admin.Failure{{Broker: t.Queue.Broker, Err: err}}})
			}
			continue
		}
		t.message, t.LastStoredAt = d, d.StoredAt
	}
}

// endsOf names the next page by each broker's offsets, in the order of its queues: "broker-a=12.0.7".
func endsOf(tails []*tail) string {
	offsets := make(map[string][]string)
	for _, t := range tails {
		offsets[t.Queue.Broker] = append(offsets[t.Queue.Broker], strconv.FormatInt(t.MaxOffset, 10))
	}
	ends := url.Values{}
	for broker, list := range offsets {
		ends.Set(broker, strings.Join(list, "."))
	}
	return ends.Encode()
}

// tailsOf cuts the queues at the ends that endsOf gave. A queue that those lack is whole.
func tailsOf(queues []admin.QueueRange, after string) (tails []*tail, _ error) {
	ends, err := url.ParseQuery(after)
	if err != nil {
		return nil, noSuchPage(after)
	}
	offsets := make(map[string][]string)
	for broker := range ends {
		offsets[broker] = strings.Split(ends.Get(broker), ".")
	}
	for _, q := range queues {
		if list := offsets[q.Queue.Broker]; q.Queue.ID < len(list) {
			end, err := strconv.ParseInt(list[q.Queue.ID], 10, 64)
			if err != nil {
				return nil, noSuchPage(after)
			}
			q.MaxOffset = min(q.MaxOffset, end)
		}
		tails = append(tails, &tail{QueueRange: q})
	}
	return tails, nil
}
