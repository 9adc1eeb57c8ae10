package console

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// allProgress is the progress of all the applications' groups. It costs a few requests per group.
type allProgress struct {
	groups  []progress
	history []sample[int64]
}

type progress struct {
	Group string `json:"group"`
	Lag   int64  `json:"lag"`
	// Measured is false for a group whose offsets the brokers do not have, so that its lag is not 0 but unknown.
	Measured bool               `json:"measured"`
	Rate     float64            `json:"rate"`
	Members  int                `json:"members"`
	Type     admin.ConsumerType `json:"type,omitempty"`
	Topics   []string           `json:"topics"`
}

func (s *session) showProgress(ctx context.Context, _ url.Values) ([]progress, error) {
	all, err := s.allProgress.get(ctx)
	return all.groups, err
}

func (s *session) fetchAllProgress(ctx context.Context) (allProgress, error) {
	groups, listErr := s.groups.get(ctx)
	if len(groups) == 0 && listErr != nil {
		return allProgress{}, listErr
	}
	groups = slices.DeleteFunc(slices.Clone(groups), func(g admin.Group) bool { return g.System })
	rows, err := inParallel(groups, func(g admin.Group) (progress, error) { return s.progressOf(ctx, g) })
	if err = worstError(listErr, err); isFatal(err) {
		return allProgress{}, err
	}
	var total int64
	for _, row := range rows {
		total += row.Lag
	}
	return allProgress{rows, s.lagHistory.add(total, err != nil)}, err
}

func (s *session) progressOf(ctx context.Context, g admin.Group) (progress, error) {
	lag, members, err := s.lagAndMembers(ctx, g)
	return progress{g.Name, lag.Total, len(lag.Queues) > 0, lag.Rate, len(members.Connections), members.Type, topicsOf(lag, members)}, err
}

func (s *session) lagAndMembers(ctx context.Context, g admin.Group) (admin.Lag, admin.Members, error) {
	lag, lagErr := s.lagOf(ctx, g)
	members, err := s.admin.Members(ctx, g.Name, brokersOf(g.Brokers))
	if members.Broadcasting {
		lag = admin.Lag{Rate: lag.Rate} // Apache reports offsets of 0 for it
	}
	return lag, members, worstError(lagErr, err)
}

// lagOf also asks the brokers that do not know the group yet, since they may hold messages for it.
// It leaves them out while some broker fails to list its groups, so that a hung one is waited for only once.
func (s *session) lagOf(ctx context.Context, g admin.Group) (admin.Lag, error) {
	if _, err := s.groups.get(ctx); err != nil {
		return s.admin.Lag(ctx, g.Name, brokersOf(g.Brokers))
	}
	return s.admin.Lag(ctx, g.Name)
}

// brokersOf keeps a call to the brokers that listed a group or topic, so that a hung one is waited for only once.
func brokersOf[T any](byBroker map[string]T) admin.Option {
	return admin.OnBrokers(slices.Collect(maps.Keys(byBroker))...)
}

// topicsOf returns the topics that a group reads or has read, without its retry topics.
func topicsOf(lag admin.Lag, members admin.Members) (topics []string) {
	for _, q := range lag.Queues {
		topics = append(topics, q.Queue.Topic)
	}
	for _, s := range members.Subscriptions {
		topics = append(topics, s.Topic)
	}
	slices.Sort(topics)
	return slices.DeleteFunc(slices.Compact(topics), protocol.IsRetryTopic)
}
