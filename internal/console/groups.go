package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

// maxReports is how many of a group's members are asked what they hold.
const maxReports = 256

func (s *session) showGroups(ctx context.Context, _ url.Values) ([]admin.Group, error) {
	return s.groups.get(ctx)
}

// group finds the group that a query names. One that is not in the cached list may be newer than the list.
func (s *session) group(ctx context.Context, query url.Values) (admin.Group, error) {
	name, err := required(query, "group")
	if err != nil {
		return admin.Group{}, err
	}
	groups, err := s.groups.get(ctx)
	if i := slices.IndexFunc(groups, func(g admin.Group) bool { return g.Name == name }); i >= 0 {
		return groups[i], err
	}
	g, err := s.admin.DescribeGroup(ctx, name)
	if g.Name == "" && !isFatal(err) {
		err = fmt.Errorf("no broker that answers knows the group %q: %s", name, explain(err))
	}
	return g, err
}

type groupView struct {
	admin.Group
	Lag     admin.Lag     `json:"lag"`
	Members admin.Members `json:"members"`
	Topics  []string      `json:"topics"`
}

func (s *session) showGroup(ctx context.Context, query url.Values) (groupView, error) {
	g, err := s.group(ctx, query)
	if isFatal(err) {
		return groupView{}, err
	}
	lag, lagErr := s.lagOf(ctx, g)
	members, membersErr := s.admin.Members(ctx, g.Name, brokersOf(g.Brokers))
	return groupView{g, lag, members, topicsOf(lag, members)}, worstError(err, lagErr, membersErr)
}

// report is what one member says that it holds and wants.
type report struct {
	ClientID      string               `json:"clientId"`
	Queues        []rocketmq.Queue     `json:"queues"`
	Subscriptions []admin.Subscription `json:"subscriptions"`
	Error         string               `json:"error,omitempty"`
}

// showReports is apart from showGroup because a frozen member takes over 10 s not to answer.
func (s *session) showReports(ctx context.Context, query url.Values) ([]report, error) {
	g, err := s.group(ctx, query)
	if isFatal(err) {
		return nil, err
	}
	members, err := s.admin.Members(ctx, g.Name, brokersOf(g.Brokers))
	reports, _ := inParallel(first(members.Connections, maxReports), func(c admin.Connection) (report, error) {
		info, err := s.admin.RunningSummary(ctx, g.Name, c.ClientID, brokersOf(g.Brokers))
		r := report{ClientID: c.ClientID, Subscriptions: info.Subscriptions}
		if err != nil {
			r.Error = explain(err)
		}
		for _, held := range info.Queues {
			r.Queues = append(r.Queues, held.Queue)
		}
		return r, nil
	})
	return reports, err
}

func (s *session) showGroupFindings(ctx context.Context, query url.Values) (findingsView, error) {
	g, err := s.group(ctx, query)
	if isFatal(err) {
		return findingsView{}, err
	}
	// Ownership can be judged only with every broker's queues in view, so this one is not narrowed.
	return findingsViewOf(s.admin.DiagnoseGroup(ctx, g.Name))
}

// planReset is all or nothing, so that a plan never silently lacks a broker's queues.
func (s *session) planReset(ctx context.Context, query url.Values) ([]admin.OffsetChange, error) {
	group, groupErr := required(query, "group")
	topic, topicErr := required(query, "topic")
	to, err := timespec.ParsePlace(query.Get("to"), time.Now(), admin.AtStart(), admin.AtEnd(), admin.AtTime)
	if err := cmp.Or(groupErr, topicErr, err); err != nil {
		return nil, badRequest{err}
	}
	plan, err := s.admin.PlanReset(ctx, group, topic, to)
	if err != nil && !isFatal(err) {
		return nil, fmt.Errorf("not every broker answered: %s", explain(err))
	}
	return plan, err
}

type resetRequest struct {
	Group string `json:"group"`
	// Changes is the plan that the visitor saw.
	Changes []admin.OffsetChange `json:"changes"`
}

func (s *session) reset(ctx context.Context, r resetRequest) ([]admin.OffsetChange, error) {
	if r.Group == "" || len(r.Changes) == 0 {
		return nil, badRequestf("a reset needs a group and at least one queue")
	}
	done, err := s.admin.SetOffsets(ctx, r.Group, r.Changes)
	if err != nil {
		err = fmt.Errorf("moved %d of %d queues: %w", len(done), len(r.Changes), err)
	}
	return done, err
}

type clientView struct {
	admin.RunningInfo
	Folded foldedStacks `json:"folded"`
}

func (s *session) showClient(ctx context.Context, query url.Values) (clientView, error) {
	g, groupErr := s.group(ctx, query)
	if isFatal(groupErr) {
		return clientView{}, groupErr
	}
	info, err := s.admin.RunningInfo(ctx, g.Name, query.Get("client"), brokersOf(g.Brokers))
	folded := foldStacks(info.Stacks, g.Name, info.Workers)
	info.Stacks = "" // other clients give the whole process's
	return clientView{info, folded}, worstError(err, groupErr)
}
