package console

import (
	"context"
	"errors"
	"iter"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

const previewBytes = 200

// listing is a page of messages.
type listing struct {
	Messages []summary `json:"messages"`
	// Next, if there are more, is the "after" of the following page.
	Next string `json:"next,omitempty"`
	// Total counts all pages of a search by id or key.
	Total int `json:"total,omitempty"`
}

type summary struct {
	place
	ID       string    `json:"id"`
	Topic    string    `json:"topic"`
	Tag      string    `json:"tag"`
	Keys     []string  `json:"keys"`
	StoredAt time.Time `json:"storedAt"`
	DueAt    time.Time `json:"dueAt,omitzero"`
	Size     int       `json:"size"`
	// Preview is the start of the body, or empty if that is not text.
	Preview string `json:"preview"`
}

func summaryOf(d *rocketmq.Delivery) summary {
	row := summary{
		place: place{d.Queue, d.Offset}, ID: d.ID, Topic: d.Topic, Tag: d.Tag, Keys: d.Keys, StoredAt: d.StoredAt, DueAt: d.DeliverAt, Size: len(d.Body),
	}
	if start := cutBody(d.Body, previewBytes); utf8.Valid(start) {
		row.Preview = string(start)
	}
	return row
}

func (s *session) search(ctx context.Context, query url.Values) (l listing, err error) {
	topic, err := required(query, "topic")
	if err != nil {
		return l, err
	}
	switch after := query.Get("after"); query.Get("by") {
	case "", "newest":
		return s.newest(ctx, topic, after)
	case "time":
		from, to, err := timeRange(query.Get("from"), query.Get("to"))
		if err != nil {
			return l, err
		}
		l.Messages, l.Next, err = pageOf(after, from, func(from time.Time) iter.Seq2[*rocketmq.Delivery, error] {
			return s.admin.FindByTime(ctx, topic, from, to)
		}, summaryOf)
		return l, err
	case "id":
		return lookUp(ctx, s.admin.FindByID, topic, strings.TrimSpace(query.Get("term")), after)
	case "key": // Any other white space can be part of a key.
		return lookUp(ctx, s.admin.FindByKey, topic, strings.Trim(query.Get("term"), " "), after)
	}
	return l, badRequestf("search by newest, id, key or time, not by %q", query.Get("by"))
}

type finder func(ctx context.Context, topic, term string, options ...admin.Option) ([]*rocketmq.Delivery, error)

// lookUp returns the page of matches that begins after so many.
func lookUp(ctx context.Context, find finder, topic, term, after string) (l listing, _ error) {
	if term == "" {
		return l, badRequestf("the id or key to find is missing")
	}
	skipped, err := strconv.ParseUint("0"+after, 10, 31)
	if err != nil {
		return l, noSuchPage(after)
	}
	found, err := find(ctx, topic, term)
	if errors.Is(err, admin.ErrNotFound) {
		return l, nil
	}
	rest := found[min(int(skipped), len(found)):]
	for _, d := range first(rest, pageSize) {
		l.Messages = append(l.Messages, summaryOf(d))
	}
	if l.Total = len(found); len(rest) > pageSize {
		l.Next = strconv.FormatUint(skipped+pageSize, 10)
	}
	return l, err
}
