package devserver

import "github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"

// File descriptors that are needed whatever the load.
const (
	// perProcess covers the standard streams, the runtime, and the ports beside the servers.
	perProcess = 12
	// perServer covers a port, its event loops, and a connection that is being taken or refused.
	perServer = 11
	// perBroker covers a store's locks and the files that it writes once, and perReplica a Raft log and its links.
	perBroker  = 10
	perReplica = 6 + replica.MaxLinks

	fewestFiles, mostFiles = 4, 256
	fewestSockets          = 8
)

// budget divides the limit on open files, so that neither connections nor a store's files can starve the other.
// An eighth is left to the rest of the program.
func (s *settings) budget(limit int) (filesPerStore, sockets int) {
	free, stores := limit-limit/8-perProcess, 0
	if s.withNameServer {
		free -= perServer
	}
	if s.withBroker {
		stores = 1
	}
	each := perServer + perBroker + max(len(s.config.NameServers), 1) + len(s.config.StoreDirs) + len(s.config.CommitLogDirs)
	if s.group {
		stores = replica.Size
	}
	if s.group || s.config.Replicated {
		each += perReplica
	}
	free -= stores * each
	filesPerStore = min(max(free/4/max(stores, 1), fewestFiles), mostFiles)
	return filesPerStore, max(free-stores*filesPerStore, fewestSockets)
}
