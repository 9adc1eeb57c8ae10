package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

const (
	pageSize     = 50
	previewBytes = 200
)

// listing is a page of messages.
type listing struct {
	Messages []summary `json:"messages"`
	// Next, if there are more, is the "after" of the following page.
	Next string `json:"next,omitempty"`
}

type summary struct {
	place
	ID       string    `json:"id"`
	Topic    string    `json:"topic"`
	Tag      string    `json:"tag"`
	Keys     []string  `json:"keys"`
	StoredAt time.Time `json:"storedAt"`
	Size     int       `json:"size"`
	// Preview is the start of the body, or empty if that is not text.
	Preview string `json:"preview"`
}

func (l *listing) add(d *rocketmq.Delivery) {
	row := summary{place: place{d.Queue, d.Offset}, ID: d.ID, Topic: d.Topic, Tag: d.Tag, Keys: d.Keys, StoredAt: d.StoredAt, Size: len(d.Body)}
	if start := cutBody(d.Body, previewBytes); utf8.Valid(start) {
		row.Preview = string(start)
	}
	l.Messages = append(l.Messages, row)
}

func (s *session) search(ctx context.Context, query url.Values) (l listing, err error) {
	topic, err := required(query, "topic")
	if err != nil {
		return l, err
	}
	find := s.admin.FindByKey
	switch query.Get("by") {
	case "", "newest":
		return s.newest(ctx, topic)
	case "time":
		return pageOf(query, func(from, to time.Time) iter.Seq2[*rocketmq.Delivery, error] {
			return s.admin.FindByTime(ctx, topic, from, to)
		})
	case "id":
		find = s.admin.FindByID
	case "key":
	default:
		return l, badRequestf("search by newest, id, key or time, not by %q", query.Get("by"))
	}
	term := strings.TrimSpace(query.Get("term"))
	if term == "" {
		return l, badRequestf("the %s to find is missing", query.Get("by"))
	}
	found, err := find(ctx, topic, term)
	if errors.Is(err, admin.ErrNotFound) {
		return l, nil
	}
	for _, d := range found {
		l.add(d)
	}
	return l, err
}

// pageOf reads one page of a time range. A page begins "after" a millisecond and a number of that millisecond's messages.
func pageOf(query url.Values, scan func(from, to time.Time) iter.Seq2[*rocketmq.Delivery, error]) (l listing, _ error) {
	from, fromErr := optionalTime(query.Get("from"))
	to, toErr := optionalTime(query.Get("to"))
	if err := cmp.Or(fromErr, toErr); err != nil {
		return l, badRequest{err}
	}
	var start, last struct{ millis, count int64 }
	if after := query.Get("after"); after != "" {
		if _, err := fmt.Sscanf(after, "%d.%d", &start.millis, &start.count); err != nil {
			return l, badRequestf("%q names no page", after)
		}
		from = time.UnixMilli(start.millis)
	}
	var failed error
	for d, err := range scan(from, to) {
		if err != nil {
			failed = worstError(failed, err)
			continue
		}
		if len(l.Messages) == pageSize {
			l.Next = fmt.Sprintf("%d.%d", last.millis, last.count)
			break
		}
		if millis := d.StoredAt.UnixMilli(); millis != last.millis {
			last.millis, last.count = millis, 0
		}
		if last.count++; last.millis != start.millis || last.count > start.count {
			l.add(d)
		}
	}
	return l, failed
}

func optionalTime(text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	return timespec.Parse(text, time.Now())
}

// newest merges the queues backwards from their ends, and reads a queue only when it may hold the next message.
func (s *session) newest(ctx context.Context, topic string) (l listing, _ error) {
	type tail struct {
		admin.QueueRange // MaxOffset moves down, and LastStoredAt with it
		message          *rocketmq.Delivery
	}
	detail, failed := s.admin.DescribeTopic(ctx, topic)
	var tails []*tail
	for _, q := range detail.Queues {
		tails = append(tails, &tail{QueueRange: q})
	}
	for len(l.Messages) < pageSize {
		if tails = slices.DeleteFunc(tails, func(t *tail) bool { return t.MaxOffset <= t.MinOffset }); len(tails) == 0 {
			break
		}
		t := slices.MaxFunc(tails, func(a, b *tail) int { return a.LastStoredAt.Compare(b.LastStoredAt) })
		if t.message != nil {
			l.add(t.message)
			t.message, t.MaxOffset = nil, t.MaxOffset-1
			continue
		}
		d, err := s.admin.FindByOffset(ctx, t.Queue, t.MaxOffset-1)
		if err != nil {
			t.MaxOffset = t.MinOffset
			if !errors.Is(err, admin.ErrNotFound) { // retention may have come first
				failed = worstError(failed, &admin.PartialError{Failures: []admin.Failure{{Broker: t.Queue.Broker, Err: err}}})
			}
			continue
		}
		t.message, t.LastStoredAt = d, d.StoredAt
	}
	return l, failed
}
