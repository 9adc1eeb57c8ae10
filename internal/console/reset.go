package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/resetplan"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

// resetTarget says where a group is to go in a topic.
type resetTarget struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// To is "first", "last" or a time.
	To string `json:"to"`
	// Like, if set, names a group whose offsets are taken instead.
	Like string `json:"like,omitempty"`
}

type resetPlan struct {
	// Target has a time such as "1h ago" fixed, so that the reset means the moment that was previewed.
	Target  resetTarget          `json:"target"`
	Changes []admin.OffsetChange `json:"changes"`
	Effect  resetplan.Effect     `json:"effect"`
}

func (s *session) planReset(ctx context.Context, query url.Values) (resetPlan, error) {
	return s.plan(ctx, resetTarget{query.Get("group"), query.Get("topic"), query.Get("to"), query.Get("like")})
}

// plan is all or nothing, so that it never silently lacks a broker's queues.
func (s *session) plan(ctx context.Context, target resetTarget) (resetPlan, error) {
	if target.Group == "" || target.Topic == "" {
		return resetPlan{}, badRequestf("a reset needs a group and a topic")
	}
	changes, err := s.changesFor(ctx, &target)
	if err != nil && !isFatal(err) {
		err = fmt.Errorf("a reset needs every broker, so nothing was changed: %s", explain(err))
	}
	return resetPlan{target, changes, resetplan.EffectOf(changes)}, err
}

// changesFor also fixes the target's time.
func (s *session) changesFor(ctx context.Context, target *resetTarget) ([]admin.OffsetChange, error) {
	if target.Like != "" {
		changes, err := s.admin.PlanClone(ctx, target.Like, target.Group)
		changes = slices.DeleteFunc(changes, func(c admin.OffsetChange) bool { return c.Queue.Topic != target.Topic })
		if err == nil && len(changes) == 0 {
			err = badRequestf("the group %q has no offsets in %q", target.Like, target.Topic)
		}
		return changes, err
	}
	to, err := timespec.ParsePlace(target.To, time.Now(), admin.AtStart(), admin.AtEnd(), func(t time.Time) admin.Position {
		target.To = t.Format(time.RFC3339Nano)
		return admin.AtTime(t)
	})
	if err != nil {
		return nil, badRequest{err}
	}
	return s.admin.PlanReset(ctx, target.Group, target.Topic, to)
}

type resetRequest struct {
	Target resetTarget `json:"target"`
	// Agreed is the effect that the visitor saw.
	Agreed resetplan.Effect `json:"agreed"`
}

// reset plans again, because the group and the topic have moved on since the preview.
func (s *session) reset(ctx context.Context, r resetRequest) (resetPlan, error) {
	plan, err := s.plan(ctx, r.Target)
	if err != nil {
		return plan, err
	}
	if plan.Effect.Exceeds(r.Agreed) {
		return plan, conflict{fmt.Errorf("nothing was changed: by now this would repeat %d and skip %d, not %d and %d",
			plan.Effect.Repeats, plan.Effect.Skips, r.Agreed.Repeats, r.Agreed.Skips)}
	}
	done, err := s.admin.SetOffsets(ctx, r.Target.Group, plan.Changes)
	if err != nil {
		return plan, fmt.Errorf("moved %d of %d queues, and left %s: %w", len(done), len(plan.Changes), queuesLeft(plan.Changes, done), err)
	}
	return plan, nil
}

func queuesLeft(plan, done []admin.OffsetChange) string {
	const shown = 16
	var left []string
	for _, change := range plan {
		if !slices.Contains(done, change) {
			left = append(left, change.Queue.Broker+"/"+strconv.Itoa(change.Queue.ID))
		}
	}
	if len(left) > shown {
		left = append(left[:shown], fmt.Sprint(len(left)-shown, " more"))
	}
	return cmp.Or(strings.Join(left, ", "), "none")
}
