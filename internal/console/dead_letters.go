package console

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/url"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/messagejson"
)

const (
	// maxChosenLetters is how many dead letters one change deals with.
	maxChosenLetters = 1000
	// stepTime is how long a step of a change at a limited rate lasts, and so how soon a visitor can stop it.
	stepTime = 2 * time.Second
)

func (s *session) showLetterCounts(ctx context.Context, _ url.Values) ([]admin.LetterCount, error) {
	return s.letterCounts.get(ctx)
}

type letterRow struct {
	summary
	messagejson.DeadLetter
}

type letterListing struct {
	Letters []letterRow `json:"letters"`
	// Next, if there are more, is the "after" of the following page.
	Next string `json:"next,omitempty"`
}

// letterSearch is a filter as a visitor gives it.
type letterSearch struct {
	Topic string `json:"topic"`
	Cause string `json:"cause"`
	From  string `json:"from"`
	To    string `json:"to"`
}

func (l letterSearch) filter() (admin.LetterFilter, error) {
	from, to, err := timeRange(l.From, l.To)
	return admin.LetterFilter{Topic: l.Topic, Cause: l.Cause, From: from, To: to}, err
}

func (s *session) showLetters(ctx context.Context, query url.Values) (l letterListing, _ error) {
	group, groupErr := required(query, "group")
	filter, err := letterSearch{query.Get("topic"), query.Get("cause"), query.Get("from"), query.Get("to")}.filter()
	if err := cmp.Or(groupErr, err); err != nil {
		return l, err
	}
	switch state := admin.LetterState(query.Get("state")); state {
	case "", admin.LetterOpen:
	case admin.LetterRedriven, admin.LetterDiscarded:
		filter.States = []admin.LetterState{state}
	case "all":
		filter.States = admin.LetterStates()
	default:
		return l, badRequestf("a dead letter is open, redriven or discarded, not %q", state)
	}
	letters, next, err := pageOf(query.Get("after"), filter.From, func(from time.Time) iter.Seq2[*admin.Letter, error] {
		filter.From = from
		return s.admin.Letters(ctx, group, filter)
	}, func(l *admin.Letter) letterRow { return letterRow{summaryOf(l.Delivery), messagejson.DeadLetterOf(l)} })
	return letterListing{letters, next}, err
}

// letterAt returns nil if there is no such dead letter.
func (s *session) letterAt(ctx context.Context, group string, at place) (*admin.Letter, error) {
	filter := admin.LetterFilter{States: admin.LetterStates(), Places: []admin.LetterPlace{admin.LetterPlace(at)}}
	for letter, err := range s.admin.Letters(ctx, group, filter, admin.OnBrokers(at.Queue.Broker)) {
		return letter, err
	}
	return nil, nil
}

// letterChange names some dead letters of a group, or has a search for its open ones.
type letterChange struct {
	Group   string              `json:"group"`
	Letters []admin.LetterPlace `json:"letters,omitempty"`
	Search  *letterSearch       `json:"search,omitempty"`
	// Again also takes those of Letters that are no longer open. Without it, a change that is repeated does nothing.
	Again bool `json:"again,omitempty"`
	// Rate is in letters per second, or 0 for no limit.
	Rate float64 `json:"rate,omitempty"`
}

type letterOutcome struct {
	Done int `json:"done"`
	// Rest, if the search has more, is what to ask for next. Its range is closed, so that it never takes letters that fail anew.
	Rest *letterSearch `json:"rest,omitempty"`
}

type letterWork func(context.Context, string, admin.LetterFilter, ...admin.Option) (int, error)

func (s *session) redrive(ctx context.Context, c letterChange) (letterOutcome, error) {
	return s.changeLetters(ctx, c, "redrove", s.admin.RedriveLetters)
}

func (s *session) discard(ctx context.Context, c letterChange) (letterOutcome, error) {
	return s.changeLetters(ctx, c, "discarded", s.admin.DiscardLetters)
}

func (s *session) changeLetters(ctx context.Context, c letterChange, did string, work letterWork) (outcome letterOutcome, err error) {
	if c.Group == "" || (len(c.Letters) == 0) == (c.Search == nil) || len(c.Letters) > maxChosenLetters {
		return outcome, badRequestf("this needs a group, and a search or 1 to %d dead letters", maxChosenLetters)
	}
	if c.Rate != 0 && (c.Rate < 1 || c.Search == nil) {
		return outcome, badRequestf("a rate is at least 1 per second, and goes with a search")
	}
	filter := admin.LetterFilter{Places: c.Letters}
	if c.Search != nil {
		if filter.Places, outcome.Rest, err = s.nextStep(ctx, c); err != nil || filter.Places == nil {
			return outcome, err
		}
	} else if c.Again {
		filter.States = admin.LetterStates()
	}
	// Only the letters' brokers are needed, so another that is down holds nothing up.
	var brokers []string
	for _, p := range filter.Places {
		brokers = append(brokers, p.Queue.Broker)
	}
	if outcome.Done, err = work(ctx, c.Group, filter, admin.OnBrokers(brokers...), admin.WithRateLimit(c.Rate)); err != nil {
		err = fmt.Errorf("%s %d of %d: %w", did, outcome.Done, len(filter.Places), err)
	}
	return outcome, err
}

// nextStep returns the first open letters that a search finds, and the search for the rest.
func (s *session) nextStep(ctx context.Context, c letterChange) (places []admin.LetterPlace, rest *letterSearch, _ error) {
	filter, err := c.Search.filter()
	if err != nil {
		return nil, nil, err
	}
	if filter.To.IsZero() {
		return nil, nil, badRequestf("a search to act on needs an end, or it would take letters that fail anew")
	}
	limit := maxChosenLetters
	if c.Rate > 0 {
		limit = int(min(c.Rate*stepTime.Seconds(), maxChosenLetters))
	}
	for letter, err := range s.admin.Letters(ctx, c.Group, filter) {
		if err != nil {
			return nil, nil, fmt.Errorf("not all that match can be read, so select those that are listed: %w", err)
		}
		if len(places) == limit {
			return places, &letterSearch{filter.Topic, filter.Cause, letter.StoredAt.Format(time.RFC3339Nano), filter.To.Format(time.RFC3339Nano)}, nil
		}
		places = append(places, admin.LetterPlace{Queue: letter.Queue, Offset: letter.Offset})
	}
	return places, nil, nil
}
