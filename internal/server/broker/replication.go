package broker

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/registrar"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/replica"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// minSecretLength keeps a secret from being guessed by someone who has seen a handshake.
	minSecretLength    = 16
	minElectionTimeout = 50 * time.Millisecond
)

// JoinGroup makes c replica i of a group whose replicas listen for each other at addrs.
func (c *Config) JoinGroup(i int, addrs []string, secret string) {
	c.Replicated, c.ReplicaSelf, c.ReplicaPeers, c.ReplicaSecret = true, replica.PeerName(i), replica.FormatPeers(addrs), secret
}

// replicaGroup is the name that the store and the peers check. It is empty for a lone broker.
func (c *Config) replicaGroup() string {
	switch {
	case !c.Replicated:
		return ""
	case c.ReplicaGroup == "" || c.ReplicaGroup == c.BrokerName:
		return c.BrokerName
	}
	return c.BrokerName + "/" + c.ReplicaGroup
}

func (c *Config) validateReplication() error {
	const howTo = "give three brokers one brokerName, enableDLegerCommitLog=true, " +
		"dLegerPeers=n0-host:port;n1-host:port;n2-host:port and each its own dLegerSelfId"
	switch {
	case c.ElectionTimeout < minElectionTimeout:
		return fmt.Errorf("dLegerElectionTimeout: it must be at least %v", minElectionTimeout)
	case !c.Replicated && (c.Role != AsyncMaster || c.BrokerID != 0):
		return fmt.Errorf("brokerRole=%s with brokerId=%d needs a replica group, and this broker would run alone: %s; "+
			"or use brokerRole=ASYNC_MASTER and brokerId=0", c.Role, c.BrokerID, howTo)
	case !c.Replicated && c.ReplicaPeers != "":
		return errors.New("dLegerPeers has no effect without enableDLegerCommitLog=true, and this broker would run alone")
	case !c.Replicated:
		return nil
	}
	peers, err := replica.ParsePeers(c.ReplicaPeers)
	hasTLS := c.TLSMode != "disabled" && c.TLSCertFile != ""
	switch {
	case err != nil:
		return fmt.Errorf("dLegerPeers: %w: %s", err, howTo)
	case replica.IDOf(peers, c.ReplicaSelf) == 0:
		return fmt.Errorf("dLegerSelfId: %q is not among the names in dLegerPeers", c.ReplicaSelf)
	case c.ReplicaSecret == "" && (c.ACLEnable || hasTLS):
		return errors.New("dLegerSecret: with ACL or TLS the replicas need a shared secret, or their own port would be open to all")
	case c.ReplicaSecret != "" && len(c.ReplicaSecret) < minSecretLength:
		return fmt.Errorf("dLegerSecret: it needs at least %d characters", minSecretLength)
	}
	return nil
}

// role is the broker's place in its replica group. A lone broker is always a member and the leader.
type role struct {
	// leader says that this broker may append and run background work.
	leader atomic.Bool
	// member is false while a replica is outside its group.
	member  atomic.Bool
	replica *replica.Group // nil on a lone broker
}

func (r *role) isLeader() bool { return r.leader.Load() }

// replication is false for a lone broker.
func (r *role) replication() (replica.Status, bool) {
	if r.replica == nil {
		return replica.Status{}, false
	}
	return r.replica.Status(), true
}

// openReplica needs the store open, and leaves the replica's listener in env.
func (b *Broker) openReplica(cfg *Config, env *Environment) (*replica.Group, error) {
	peers, err := replica.ParsePeers(cfg.ReplicaPeers)
	if err != nil {
		return nil, err
	}
	if env.ReplicaListener == nil {
		if env.ReplicaListener, err = listener.Listen(peers[replica.IDOf(peers, cfg.ReplicaSelf)-1].Addr); err != nil {
			return nil, fmt.Errorf("dLegerPeers: %w", err)
		}
	}
	if addr := listener.AddrPort(env.ReplicaListener.Addr()); cfg.ReplicaSecret == "" && !addr.Addr().IsLoopback() {
		b.log.Warnf("the replica listens on %s without a secret, so whoever can reach it can read and change every message: set dLegerSecret", addr)
	}
	files := env.FS
	if files == nil {
		files = vfs.OS{}
	}
	if env.Ephemeral {
		files = vfs.WithoutSync(files)
	}
	return replica.Open(replica.Options{
		Group: cfg.replicaGroup(), Self: cfg.ReplicaSelf, Peers: peers, Listener: env.ReplicaListener,
		Secret: cfg.ReplicaSecret, TLS: env.Server.TLS, Dial: env.Dial,
		Store: b.store, Dir: filepath.Join(cfg.StoreDirs[0], "raft"), FS: files, SnapshotBytes: env.SnapshotBytes,
		ElectionTimeout: cfg.ElectionTimeout, OnRole: b.changeRole, Isolated: env.Isolated, Log: b.log, OnPanic: b.abort,
	})
}

// changeRole makes the broker what its group has decided.
func (b *Broker) changeRole(next replica.Role) {
	b.changingRole.Lock()
	defer b.changingRole.Unlock()
	if b.ctx.Err() != nil {
		return
	}
	wasLeader, leads := b.role.leader.Swap(false), next.Term != 0
	if wasLeader {
		b.log.Warn("this broker is no longer the master of its group")
		b.stopMachines()
	}
	// This is cleared on becoming master too, since a request in flight may have added to it after the last step down.
	b.offsets.ForgetNotes()
	id := int64(b.role.replica.ID())
	switch {
	case leads:
		id = protocol.MasterID
		b.log.WithField("term", next.Term).Info("this broker is now the master of its group")
		b.startMachines()
		b.role.leader.Store(true)
	case !next.Member:
		id = registrar.Unlisted
	}
	b.role.member.Store(next.Member)
	b.registrar.SetID(id, int64(next.Term))
	if wasLeader || !next.Member {
		// Clients that wait in long polls would not look for the new master otherwise.
		for _, conn := range b.server.Conns() {
			conn.Close()
		}
	}
}

// Role returns whether the broker is a member of its group now, and whether it is the master. A lone broker is both.
func (b *Broker) Role() (member, master bool) { return b.role.member.Load(), b.role.isLeader() }

// Replication describes the broker's place in its group. It is false for a lone broker.
func (b *Broker) Replication() (replica.Status, bool) { return b.role.replication() }
