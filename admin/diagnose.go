package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// diskNearlyFull is where Apache's brokers start to delete messages early. At 90% they refuse sends.
const diskNearlyFull = 0.85

// FindingKind names a kind of problem. Later releases may add more.
type FindingKind string

// The problems that [Admin.Diagnose] looks for.
const (
	BrokerMissing            FindingKind = "broker-missing"
	BrokerUnreachable        FindingKind = "broker-unreachable"
	BrokerWithoutMaster      FindingKind = "broker-without-master"
	DiskNearlyFull           FindingKind = "disk-nearly-full"
	ConflictingSubscriptions FindingKind = "conflicting-subscriptions"
	QueueWithoutOwner        FindingKind = "queue-without-owner"
	QueueWithSeveralOwners   FindingKind = "queue-with-several-owners"
	HandlerBlocked           FindingKind = "handler-blocked"
	MemberIdle               FindingKind = "member-idle"
	MemberUnresponsive       FindingKind = "member-unresponsive"
	QueueUnreadable          FindingKind = "queue-unreadable"
	RetryQueuesMissing       FindingKind = "retry-queues-missing"
	QueuesNotPinned          FindingKind = "queues-not-pinned"
	GroupMissing             FindingKind = "group-missing"
)

// Finding is one problem. Fields that do not apply are zero.
type Finding struct {
	// Kind says what is wrong.
	Kind FindingKind `json:"kind"`
	// Serious is true where messages are being lost or held up, and false for a warning.
	Serious bool `json:"serious"`
	// Broker, Group, ClientID and Queue say where.
	Broker   string         `json:"broker,omitempty"`
	Group    string         `json:"group,omitempty"`
	ClientID string         `json:"clientId,omitempty"`
	Queue    rocketmq.Queue `json:"queue,omitzero"`
	// Detail says what was seen and what to do about it. Its wording may change.
	Detail string `json:"detail"`
}

// Diagnose examines the brokers, the settings of topics and groups, and every running consumer group, and returns the problems, serious ones first.
// A broker that cannot be reached is a finding, not an error.
func (a *Admin) Diagnose(ctx context.Context, options ...Option) ([]Finding, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	stats, err := a.BrokerStats(ctx, options...)
	findings, err := unreachableBrokers(err)
	findings = append(findings, diagnoseBrokers(brokers, stats)...)

	var answering []Broker
	for _, b := range brokers.readers() {
		if slices.ContainsFunc(stats, func(s BrokerStats) bool { return s.Broker == b }) {
			answering = append(answering, b)
		}
	}
	ofSettings, settingsErr := gather(answering, func(b Broker) ([]Finding, error) { return a.diagnoseSettings(ctx, b) })
	findings = append(findings, ofSettings...)
	placed, listErr := a.readPlacement(ctx, answering)
	perGroup, errs := syncx.Map(maxParallel, placed.userGroups(a.ns), func(group string) ([]Finding, error) {
		return a.diagnosePlacedGroup(ctx, answering, placed, group)
	})
	return seriousFirst(append(findings, slices.Concat(perGroup...)...)), merge(append(errs, err, settingsErr, listErr)...)
}

// DiagnoseGroup is Diagnose for one consumer group alone.
func (a *Admin) DiagnoseGroup(ctx context.Context, group string, options ...Option) ([]Finding, error) {
	brokers, err := a.cluster(ctx, options)
	if err != nil {
		return nil, err
	}
	placed, listErr := a.readPlacement(ctx, brokers.readers())
	findings, err := a.diagnosePlacedGroup(ctx, brokers.readers(), placed, group)
	return seriousFirst(findings), merge(err, listErr)
}

func seriousFirst(findings []Finding) []Finding {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(rank[a.Serious], rank[b.Serious]) })
	return findings
}

// unreachableBrokers turns the failures to get any answer into findings, and returns the others as they are.
func unreachableBrokers(err error) (findings []Finding, rest error) {
	var partial *PartialError
	if !errors.As(err, &partial) {
		return nil, err
	}
	for _, f := range partial.Failures {
		if errors.Is(f.Err, ErrBrokerMissing) {
			findings = append(findings, Finding{Kind: BrokerMissing, Serious: true, Broker: f.Broker, Detail: fmt.Sprintf(
				"nothing on broker %s, last at %s, can be read or counted: it is %v", f.Broker, f.Address, f.Err)})
			continue
		}
		if refusal := (*remoting.ResponseError)(nil); errors.As(f.Err, &refusal) || errors.Is(f.Err, context.Canceled) {
			rest = merge(rest, &PartialError{Failures: []Failure{f}})
			continue
		}
		findings = append(findings, Finding{Kind: BrokerUnreachable, Serious: true, Broker: f.Broker, Detail: fmt.Sprintf(
			"broker %s advertises %s, which does not answer from here (%v); if it is running, set its brokerIP1, or the --advertise of rmq dev, to an address that clients can reach",
			f.Broker, f.Address, f.Err)})
	}
	return findings, rest
}

func diagnoseBrokers(brokers replicaGroups, stats []BrokerStats) (findings []Finding) {
	for _, b := range brokers.masters() {
		if b.Address == "" && b.missing == nil {
			findings = append(findings, Finding{Kind: BrokerWithoutMaster, Serious: true, Broker: b.Name, Detail: fmt.Sprintf(
				"broker %s has only replicas, so it takes no sends, retries or queue locks; start its master", b.Name)})
		}
	}
	for _, s := range stats {
		if s.DiskUsed >= diskNearlyFull {
			findings = append(findings, Finding{Kind: DiskNearlyFull, Broker: s.Broker.Name, Detail: fmt.Sprintf(
				"the disk of broker %s at %s is %.0f%% full; Apache's brokers delete unread messages from 85%% and refuse sends from 90%%, so free space or shorten fileReservedTime",
				s.Broker.Name, s.Broker.Address, 100*s.DiskUsed)})
		}
	}
	return findings
}
