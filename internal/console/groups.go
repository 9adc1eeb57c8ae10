package console

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

// maxReports is how many of a group's members are asked what they hold.
const maxReports = 256

func (s *session) showGroups(ctx context.Context, _ url.Values) ([]admin.Group, error) {
	return s.groups.get(ctx)
}

// groupFindings is the kinds of problem that the diagnosis has found in a group.
type groupFindings struct {
	Group   string              `json:"group"`
	Kinds   []admin.FindingKind `json:"kinds"`
	Serious bool                `json:"serious"`
}

func (s *session) showFindingsByGroup(ctx context.Context, _ url.Values) (rows []groupFindings, _ error) {
	findings, err := s.findings.get(ctx)
	index := make(map[string]int)
	for _, f := range findings { // serious ones come first
		if _, seen := index[f.Group]; !seen {
			index[f.Group], rows = len(rows), append(rows, groupFindings{Group: f.Group, Serious: f.Serious})
		}
		if row := &rows[index[f.Group]]; !slices.Contains(row.Kinds, f.Kind) {
			row.Kinds = append(row.Kinds, f.Kind)
		}
	}
	return slices.DeleteFunc(rows, func(row groupFindings) bool { return row.Group == "" }), err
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
	lag, members, lagErr := s.lagAndMembers(ctx, g)
	return groupView{g, lag, members, topicsOf(lag, members)}, worstError(err, lagErr)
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
	g, groupErr := s.group(ctx, query)
	if isFatal(groupErr) {
		return nil, groupErr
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
	return reports, worstError(groupErr, err)
}

func (s *session) showGroupFindings(ctx context.Context, query url.Values) (findingsView, error) {
	g, err := s.group(ctx, query)
	if isFatal(err) {
		return findingsView{}, err
	}
	// Ownership can be judged only with every broker's queues in view, so this one is not narrowed.
	return findingsViewOf(s.admin.DiagnoseGroup(ctx, g.Name))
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
	return clientView{info, folded}, worstError(whole(err), groupErr)
}
