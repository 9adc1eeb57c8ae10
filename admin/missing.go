package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// ErrBrokerMissing is the cause of a [Failure] whose broker was part of the cluster, and is no longer in the routes.
//
// A NameServer forgets a broker that stops. So an Admin notes the brokers that it sees in the NameServers' key-value
// table, under RMQ_KNOWN_BROKERS, and every call names one that is missing until it is back or [Admin.ForgetBroker] is called.
var ErrBrokerMissing = errors.New("missing from the NameServer")

// replicaGroup is a master with its replicas. One that is missing has no addresses.
type replicaGroup struct {
	protocol.BrokerData
	missing *protocol.KnownBroker
}

func (g replicaGroup) broker(id int64) Broker {
	return Broker{Cluster: g.Cluster, Name: g.BrokerName, ID: int(id), Address: g.Addrs[id], missing: g.missing}
}

// unavailable says why b cannot be asked, or is nil.
func (b Broker) unavailable() error {
	switch {
	case b.missing != nil:
		return fmt.Errorf(`%w since %s; start it, or if it is gone for good run "rmq broker forget %s"`,
			ErrBrokerMissing, b.missing.MissingSince.Local().Format(time.RFC3339), b.Name)
	case b.Address == "":
		return errNoMaster
	}
	return nil
}

// missingError names the groups that are missing, for a call that asks no broker.
func (groups replicaGroups) missingError() error {
	return each(groups.readers(), func(Broker) error { return nil })
}

// allBrokers returns the registered groups and the missing ones, and brings the record of them up to date.
func (a *Admin) allBrokers(ctx context.Context) (groups replicaGroups, _ error) {
	info, err := queryNameServer[protocol.ClusterInfo](ctx, a, protocol.ReqClusterInfo, nil)
	if err != nil {
		return nil, err
	}
	known, err := a.KV(ctx, protocol.KnownBrokersKVNamespace)
	if err != nil {
		return nil, err
	}
	for name, data := range info.Brokers {
		if len(data.Addrs) == 0 {
			continue
		}
		groups = append(groups, replicaGroup{BrokerData: data})
		now := protocol.KnownBroker{Cluster: data.Cluster, Address: data.Addrs[slices.Min(slices.Collect(maps.Keys(data.Addrs)))]}
		if known[name] != now.Encode() {
			a.noteBroker(ctx, name, now)
		}
	}
	for name, text := range known {
		last, err := protocol.ParseKnownBroker(text)
		if err != nil || len(info.Brokers[name].Addrs) > 0 {
			continue
		}
		if last.MissingSince.IsZero() {
			last.MissingSince = time.Now().UTC().Truncate(time.Second)
			a.noteBroker(ctx, name, last)
		}
		groups = append(groups, replicaGroup{protocol.BrokerData{Cluster: last.Cluster, BrokerName: name}, &last})
	}
	return groups, nil
}

// noteBroker does not fail the call that it is part of. The next one tries again.
func (a *Admin) noteBroker(ctx context.Context, name string, b protocol.KnownBroker) {
	if err := a.PutKV(ctx, protocol.KnownBrokersKVNamespace, name, b.Encode()); err != nil {
		a.in.Log().WithError(err).WithField("broker", name).Debug("not every NameServer took the note of a broker")
	}
}

// ForgetBroker stops calls from reporting a broker that is gone for good. It fails while the broker is registered.
func (a *Admin) ForgetBroker(ctx context.Context, broker string) error {
	groups, err := a.cluster(ctx, []Option{OnBrokers(broker)})
	if err != nil {
		return err
	}
	if groups[0].missing == nil {
		return fmt.Errorf("rocketmq: broker %s is still registered; stop it first", broker)
	}
	return a.DeleteKV(ctx, protocol.KnownBrokersKVNamespace, broker)
}

// existsError is the outcome of a creation that made nothing. A program that creates what it needs at each start, and
// ignores ErrExists, must still start while a broker is missing.
func existsError(kind, name string, masters []Broker, err error) error {
	exists := fmt.Errorf("%w: %s %q", ErrExists, kind, name)
	var partial *PartialError
	if !errors.As(err, &partial) {
		return exists
	}
	if len(partial.Failures) == len(masters) || slices.ContainsFunc(partial.Failures, func(f Failure) bool { return f.MissingSince.IsZero() }) {
		return err
	}
	return fmt.Errorf("%w; %w", exists, err)
}
