package console

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

type deadLetterCount struct {
	Group  string    `json:"group"`
	Count  int64     `json:"count"`
	Newest time.Time `json:"newest"`
}

func (s *session) showDeadLetterCounts(ctx context.Context, _ url.Values) ([]deadLetterCount, error) {
	return s.deadLetters.get(ctx)
}

func (s *session) fetchDeadLetterCounts(ctx context.Context) ([]deadLetterCount, error) {
	topics, listErr := s.topics.get(ctx)
	topics = slices.DeleteFunc(slices.Clone(topics), func(t admin.Topic) bool { return !protocol.IsDeadLetterTopic(t.Name) })
	counts, err := inParallel(topics, func(t admin.Topic) (deadLetterCount, error) {
		detail, err := s.admin.DescribeTopic(ctx, t.Name, brokersOf(t.Brokers))
		if errors.Is(err, rocketmq.ErrTopicNotFound) {
			err = nil // it is not in the routes yet
		}
		count := deadLetterCount{Group: strings.TrimPrefix(t.Name, protocol.DeadLetterTopic("")), Count: heldBy(detail.Queues)}
		for _, q := range detail.Queues {
			if q.LastStoredAt.After(count.Newest) {
				count.Newest = q.LastStoredAt
			}
		}
		return count, err
	})
	return slices.DeleteFunc(counts, func(c deadLetterCount) bool { return c.Count == 0 }), worstError(listErr, err)
}

func (s *session) showDeadLetters(ctx context.Context, query url.Values) (listing, error) {
	group, err := required(query, "group")
	if err != nil {
		return listing{}, err
	}
	return pageOf(query, func(from, to time.Time) iter.Seq2[*rocketmq.Delivery, error] {
		return s.admin.DeadLetters(ctx, group, from, to)
	})
}

type redriveRequest struct {
	Group   string  `json:"group"`
	Letters []place `json:"letters"`
}

// redrive returns how many it sent. A message that died twice is sent once.
func (s *session) redrive(ctx context.Context, r redriveRequest) (int, error) {
	if r.Group == "" || len(r.Letters) == 0 || len(r.Letters) > pageSize {
		return 0, badRequestf("a redrive needs a group and 1 to %d dead letters", pageSize)
	}
	found, err := inParallel(r.Letters, func(p place) (*rocketmq.Delivery, error) { return s.admin.FindByOffset(ctx, p.Queue, p.Offset) })
	if err != nil {
		return 0, fmt.Errorf("nothing was redriven: %w", err)
	}
	var letters []*rocketmq.Delivery
	for _, letter := range found {
		if !slices.ContainsFunc(letters, func(d *rocketmq.Delivery) bool { return d.ID == letter.ID }) {
			letters = append(letters, letter)
		}
	}
	sent, err := s.admin.Redrive(ctx, r.Group, letters...)
	if err != nil {
		err = fmt.Errorf("redrove the first %d of %d: %w", sent, len(letters), err)
	}
	return sent, err
}
