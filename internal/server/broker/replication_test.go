package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReplicationSettingsAreChecked(t *testing.T) {
	t.Parallel()
	replica := func(change func(*Config)) error {
		cfg := DefaultConfig()
		cfg.JoinGroup(1, []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}, "")
		change(&cfg)
		return cfg.Validate()
	}
	require.NoError(t, replica(func(c *Config) { c.Role, c.BrokerID = Slave, 1 }), "a group ignores both, as Apache's does")
	for complaint, change := range map[string]func(*Config){
		"needs a replica group":         func(c *Config) { c.Replicated, c.Role = false, SyncMaster },
		"without enableDLegerCommitLog": func(c *Config) { c.Replicated = false },
		"dLegerPeers: a group has 3":    func(c *Config) { c.ReplicaPeers = "n1-127.0.0.1:1" },
		"dLegerSelfId":                  func(c *Config) { c.ReplicaSelf = "n3" },
		"dLegerSecret: with ACL":        func(c *Config) { c.ACLEnable = true },
		"or TLS":                        func(c *Config) { c.TLSCertFile = "server.pem" },
		"at least 16":                   func(c *Config) { c.ReplicaSecret = "short" },
		"dLegerElectionTimeout":         func(c *Config) { c.ElectionTimeout = time.Millisecond },
	} {
		assert.ErrorContains(t, replica(change), complaint)
	}
}

func TestTheReplicasSecretIsNeverShown(t *testing.T) {
	t.Parallel()
	cfg := DefaultConfig()
	require.NoError(t, cfg.Set("dLegerSecret", "the group's own secret"))
	assert.NotContains(t, cfg.shown(), "dLegerSecret")
}
