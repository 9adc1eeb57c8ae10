package broker

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/offsets"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// services are the parts of a broker that serve requests. They are values, because the state machines need the
// addresses of pop and transactions before the store opens.
type services struct {
	send         sendService
	pull         pullService
	pop          popService
	transactions transactionService
	timers       timerService
	groups       groupService
	offsets      offsetService
	filters      filterCache
	queries      queryService
	progress     progressService
	topicAdmin   topicAdmin
	groupAdmin   groupAdmin
	clientAdmin  clientAdmin
	configAdmin  configAdmin
	storeAdmin   storeAdmin
	monitor      monitor
}

// newDispatcher gives each service what it uses. It needs the store open and the registrar started.
func (b *Broker) newDispatcher(policy *acl.Policy) *dispatcher {
	s := &b.services
	catalog, role, clients, parked, stats := &b.catalog, &b.role, &b.clients, &b.parked, &b.stats
	writer := &writer{
		catalog: catalog, role: role, store: b.store, registrar: b.registrar, stats: stats, timers: b.timers,
		transactions: b.transactions, tokens: b.tokens, keyGenerator: protocol.NewKeyGenerator(), storeHost: b.storeHost, hasAccounts: policy != nil,
	}
	s.filters.catalog = catalog
	s.pop = popService{
		catalog: catalog, store: b.store, registrar: b.registrar, pops: b.pops, clients: clients, filters: &s.filters,
		parked: parked, stats: stats, log: b.log, replicated: role.replica != nil,
	}
	s.transactions = transactionService{catalog: catalog, store: b.store, transactions: b.transactions, clients: clients, readers: &b.readers}
	s.send = sendService{catalog: catalog, writer: writer, clients: clients, readers: &b.readers}
	s.pull = pullService{
		catalog: catalog, role: role, store: b.store, offsets: b.offsets, clients: clients, filters: &s.filters,
		parked: parked, readers: &b.readers, stats: stats,
	}
	s.timers = timerService{catalog: catalog, timers: b.timers}
	s.groups = groupService{catalog: catalog, role: role, clients: clients, locks: &b.offsets.Locks, running: b.ctx}
	s.offsets = offsetService{catalog: catalog, role: role, store: b.store, offsets: b.offsets, writer: offsets.NewWriter(b.offsets, b.store)}
	s.queries = queryService{catalog: catalog, store: b.store, timers: b.timers}
	s.progress = progressService{
		catalog: catalog, store: b.store, offsets: b.offsets, clients: clients, stats: stats, timers: b.timers, pops: b.pops, addr: b.addr,
	}
	s.topicAdmin = topicAdmin{catalog: catalog, store: b.store, registrar: b.registrar, parked: parked, stats: stats, running: b.ctx}
	s.groupAdmin = groupAdmin{
		catalog: catalog, store: b.store, offsets: b.offsets, topics: &s.topicAdmin, clients: clients,
		parked: parked, stats: stats,
	}
	s.clientAdmin = clientAdmin{catalog: catalog, store: b.store, clients: clients}
	s.configAdmin = configAdmin{catalog: catalog, store: b.store, registrar: b.registrar, log: b.log}
	s.storeAdmin = storeAdmin{catalog: catalog, store: b.store, clients: clients}
	s.monitor = monitor{
		catalog: catalog, role: role, store: b.store, stats: stats, progress: &s.progress, clients: clients, parked: parked,
		readers: &b.readers, timers: b.timers, transactions: b.transactions, pops: b.pops, started: time.Now(),
	}
	return &dispatcher{
		routes: s.routes(), acl: policy, catalog: catalog, role: role, store: b.store,
		writer: writer, offsets: &s.offsets, groups: &s.groups, parked: parked,
	}
}
