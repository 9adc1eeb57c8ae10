package console

import (
	"context"
	"net/url"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

// backlog is apart from a group's progress, and fetched less often, because it reads a message of each queue that is behind.
type backlog struct {
	Group        string           `json:"group"`
	State        admin.GroupState `json:"state"`
	WaitingSince time.Time        `json:"waitingSince,omitzero"`
}

func (s *session) showBacklogs(ctx context.Context, _ url.Values) ([]backlog, error) {
	return s.backlogs.get(ctx)
}

func (s *session) fetchBacklogs(ctx context.Context) (rows []backlog, _ error) {
	all, err := s.admin.Backlogs(ctx)
	for _, b := range all {
		rows = append(rows, backlog{b.Group, b.State, b.WaitingSince})
	}
	return rows, err
}

func (s *session) showBacklog(ctx context.Context, query url.Values) (backlog, error) {
	group, err := required(query, "group")
	if err != nil {
		return backlog{}, err
	}
	b, err := s.admin.Backlog(ctx, group)
	return backlog{b.Group, b.State, b.WaitingSince}, err
}
