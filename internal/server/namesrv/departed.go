package namesrv

import (
	"maps"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// noteDeparture remembers the last member of a group to leave, for up to maxBrokers groups. It needs t.mu.
func (t *routeTable) noteDeparture(m *member) {
	if len(t.departed) < maxBrokers {
		now := time.Now().UTC().Truncate(time.Second)
		t.departed[m.BrokerName] = protocol.KnownBroker{Cluster: m.Cluster, Address: m.Addr, MissingSince: now}.Encode()
	}
}

// withDeparted adds the groups that have left to those that administrators have noted, who may never have seen them.
func (t *routeTable) withDeparted(noted map[string]string) map[string]string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	all := make(map[string]string, len(noted)+len(t.departed))
	maps.Copy(all, noted)
	maps.Copy(all, t.departed)
	return all
}

func (t *routeTable) forgetDeparture(brokerName string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.departed, brokerName)
}
