package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// maxKnownBrokers is how many names an Admin keeps before it starts again from what the NameServer says.
const maxKnownBrokers = 4096

// knownBrokers is what an Admin has learnt of the cluster's brokers, from the routes and from the NameServer's notes.
// A note is a [protocol.KnownBroker], or any other text for a broker that was forgotten.
type knownBrokers struct {
	mu     sync.Mutex
	byName map[string]knownBroker
	// unnoted has the notes that the NameServer lacked at the last update.
	unnoted map[string]string
}

type knownBroker struct {
	protocol.KnownBroker
	// note is the one that it had then. So a broker that came back after it was forgotten can be missing again.
	note string
}

// update returns the registered groups and the missing ones.
func (k *knownBrokers) update(registered map[string]protocol.BrokerData, notes map[string]string) (groups replicaGroups) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.unnoted = map[string]string{}; k.byName == nil || len(k.byName) > maxKnownBrokers {
		k.byName = map[string]knownBroker{}
	}
	for name, note := range notes {
		known, isKnown := k.byName[name]
		switch noted, err := protocol.ParseKnownBroker(note); {
		case err != nil && note != known.note:
			delete(k.byName, name)
		case err == nil && (!isKnown || !noted.MissingSince.IsZero()):
			k.byName[name] = knownBroker{noted, note}
		}
	}
	for name, data := range registered {
		if len(data.Addrs) == 0 {
			continue
		}
		groups = append(groups, replicaGroup{BrokerData: data})
		now := protocol.KnownBroker{Cluster: data.Cluster, Address: data.Addrs[slices.Min(slices.Collect(maps.Keys(data.Addrs)))]}
		if k.byName[name] = (knownBroker{now, notes[name]}); notes[name] != now.Encode() {
			k.unnoted[name] = now.Encode()
		}
	}
	for name, last := range k.byName {
		if len(registered[name].Addrs) > 0 {
			continue
		}
		if last.MissingSince.IsZero() {
			last.MissingSince = time.Now().UTC().Truncate(time.Second)
			k.byName[name] = last
		}
		groups = append(groups, replicaGroup{protocol.BrokerData{Cluster: last.Cluster, BrokerName: name}, &last.KnownBroker})
	}
	return groups
}

func (k *knownBrokers) takeUnnoted() map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	unnoted := k.unnoted
	k.unnoted = nil
	return unnoted
}

// allBrokers returns the registered groups and the missing ones. It writes nothing.
func (a *Admin) allBrokers(ctx context.Context) (replicaGroups, error) {
	info, err := queryNameServer[protocol.ClusterInfo](ctx, a, protocol.ReqClusterInfo, nil)
	if err != nil {
		return nil, err
	}
	notes, err := a.KV(ctx, protocol.KnownBrokersKVNamespace)
	if err != nil {
		return nil, err
	}
	return a.known.update(info.Brokers, notes), nil
}

// RememberBrokers notes the registered brokers in the NameServers' key-value table, under RMQ_KNOWN_BROKERS, so that
// every Admin can tell when one is missing. Calls that change topics, groups or offsets do the same, and calls that read never do.
func (a *Admin) RememberBrokers(ctx context.Context) error {
	if _, err := a.cluster(ctx, nil); err != nil {
		return err
	}
	return a.noteBrokers(ctx)
}

func (a *Admin) noteBrokers(ctx context.Context) error {
	unnoted := a.known.takeUnnoted()
	if len(unnoted) == 0 {
		return nil
	}
	return a.eachNameServer(ctx, func(addr string) error {
		for name, note := range unnoted {
			header := &protocol.KVRequest{Namespace: protocol.KnownBrokersKVNamespace, Key: name, Value: note}
			if _, err := a.do(ctx, addr, protocol.ReqPutKV, header, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// ForgetBroker stops every Admin from reporting a broker that is gone for good. It fails while the broker is registered.
// It takes any other name, since a running program may know a broker that nobody has noted.
func (a *Admin) ForgetBroker(ctx context.Context, broker string) error {
	groups, err := a.allBrokers(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(groups, func(g replicaGroup) bool { return g.BrokerName == broker && g.missing == nil }) {
		return fmt.Errorf("rocketmq: broker %s is still registered; stop it first", broker)
	}
	// The deletion is for the bundled NameServer's own record, and the note for the programs that have seen the broker.
	return merge(a.DeleteKV(ctx, protocol.KnownBrokersKVNamespace, broker),
		a.PutKV(ctx, protocol.KnownBrokersKVNamespace, broker, "forgotten at "+time.Now().UTC().Format(time.RFC3339Nano)))
}
