package console

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/admin"
)

const (
	maxFindings = 200
	// shownLaggards is how many of the groups that are furthest behind the overview names.
	shownLaggards = 5
)

type brokersView struct {
	Brokers []brokerRow       `json:"brokers"`
	History []sample[traffic] `json:"history"`
}

type brokerRow struct {
	admin.BrokerStats
	// Refusal is why the broker takes no sends, if it says.
	Refusal string `json:"refusal,omitempty"`
}

type traffic struct {
	Sent     float64 `json:"sent"`
	Consumed float64 `json:"consumed"`
	// Disk is the fullest broker's.
	Disk float64 `json:"disk"`
}

func (s *session) showBrokers(ctx context.Context, _ url.Values) (brokersView, error) {
	return s.brokers.get(ctx)
}

func (s *session) fetchBrokers(ctx context.Context) (v brokersView, _ error) {
	stats, err := s.admin.BrokerStats(ctx)
	if len(stats) == 0 {
		return v, err
	}
	var now traffic
	for _, b := range stats {
		if b.Broker.ID == 0 { // a replica stores the same messages again
			now.Sent += b.SendRate
		}
		now.Consumed += b.ConsumeRate
		now.Disk = max(now.Disk, b.DiskUsed)
		row := brokerRow{BrokerStats: b, Refusal: b.Figures["sendsRefusedBecause"]}
		row.Figures = nil
		v.Brokers = append(v.Brokers, row)
	}
	v.History = s.trafficHistory.add(now, err != nil)
	return v, err
}

type findingsView struct {
	Findings []admin.Finding `json:"findings"`
	Total    int             `json:"total"`
}

func findingsViewOf(findings []admin.Finding, err error) (findingsView, error) {
	return findingsView{first(findings, maxFindings), len(findings)}, err
}

func first[T any](items []T, n int) []T { return items[:min(len(items), n)] }

func (s *session) showFindings(ctx context.Context, _ url.Values) (findingsView, error) {
	return findingsViewOf(s.findings.get(ctx))
}

type lagView struct {
	History  []sample[int64] `json:"history"`
	Laggards []progress      `json:"laggards"`
	Groups   int             `json:"groups"`
	// Unmeasured counts those of the groups whose lag is unknown.
	Unmeasured int `json:"unmeasured"`
}

func (s *session) showLag(ctx context.Context, _ url.Values) (lagView, error) {
	all, err := s.allProgress.get(ctx)
	behind := slices.DeleteFunc(slices.Clone(all.groups), func(p progress) bool { return p.Lag == 0 })
	slices.SortStableFunc(behind, func(a, b progress) int { return cmp.Compare(b.Lag, a.Lag) })
	unmeasured := slices.DeleteFunc(slices.Clone(all.groups), func(p progress) bool { return p.Measured })
	return lagView{all.history, first(behind, shownLaggards), len(all.groups), len(unmeasured)}, err
}
