package apache

import (
	"errors"
	"strings"
)

// Replication is how each master is backed up.
type Replication int

const (
	// Alone gives masters no replica.
	Alone Replication = iota
	// SyncSlave gives each a readable slave that must have a message before it is acknowledged.
	SyncSlave
	// Controller makes each a pair whose master the first NameServer elects. It needs 5.x.
	Controller
)

// Config describes a cluster. With only a Version it is one NameServer and one broker, with
// small files, every delay level at 1 s, and transactions checked within 3 s.
type Config struct {
	Version     Version
	NameServers int // default 1
	Masters     int // default 1, named broker-a, broker-b and so on
	Replication Replication
	// Proxies is how many proxies stand in front of the cluster. It needs 5.x.
	Proxies int

	// NoBrokers starts no broker.
	NoBrokers bool
	// Join lists running NameServers (host:port;host:port) to use in place of new ones.
	Join string

	// ACL is the text of a plain_acl.yml, which 5.x converts to users and policies at its start.
	// Keys need 7 characters or more. Empty means no access control.
	ACL string
	// The keys of an administrator in ACL, with which proxies act once they have checked their caller.
	ProxyAccessKey, ProxySecretKey string

	TLS *TLS

	// FullSize keeps Apache's own file sizes and delays and gives brokers a 4 GiB heap, for benchmarks.
	FullSize bool

	// These override what the fields above imply.
	NameServerSettings Settings
	BrokerSettings     Settings
	ProxySettings      Settings
	BrokerProperties   Settings // -D flags, such as rocketmq.broker.rebalance.lockMaxLiveTime
}

// ClusterName is the name that every broker registers under.
const ClusterName = "DefaultCluster"

func (c Config) validate() error {
	switch {
	case c.Version == "":
		return errors.New("no Version given")
	case c.Masters > 26:
		return errors.New("more than 26 Masters")
	case c.Replication == Controller && !c.Version.Major5():
		return errors.New("controller mode needs Apache RocketMQ 5")
	case c.Proxies > 0 && !c.Version.Major5():
		return errors.New("a proxy needs Apache RocketMQ 5")
	case c.Replication == Controller && c.Join != "":
		return errors.New("controller mode cannot Join other NameServers, because the controller runs in its own")
	}
	return nil
}

// brokerSettings are those that all brokers of the cluster share.
func (c Config) brokerSettings() Settings {
	s := Settings{
		"brokerClusterName": ClusterName,
		"bindAddress":       "127.0.0.1",
		"brokerIP1":         "127.0.0.1",
		"brokerIP2":         "127.0.0.1",
		// A busy machine should make sends slow, not refused.
		"waitTimeMillsInSendQueue":    "5000",
		"osPageCacheBusyTimeOutMills": "5000",
	}
	if !c.FullSize {
		s = s.with(smallFiles(), everyFeature(), shortDelays(c.Version))
	}
	if c.ACL != "" {
		s = s.with(accessControl(c.Version))
	}
	return s
}

func smallFiles() Settings {
	return Settings{
		"mappedFileSizeCommitLog":    "67108864",
		"mappedFileSizeConsumeQueue": "200000",
		"mappedFileSizeTimerLog":     "1048576",
		"maxHashSlotNum":             "10000",
		"maxIndexNum":                "400000",
		// Each flush reads the whole timer wheel, which is most of what an idle broker does.
		"timerFlushIntervalMs": "60000",
	}
}

func everyFeature() Settings {
	return Settings{
		"enablePropertyFilter": "true",
		"traceTopicEnable":     "true",
		"recallMessageEnable":  "true",
	}
}

func shortDelays(v Version) Settings {
	s := Settings{
		"messageDelayLevel":        strings.TrimSpace(strings.Repeat("1s ", 18)),
		"transactionCheckInterval": "500",
		"transactionTimeOut":       "1000",
	}
	if !v.Major5() {
		return s
	}
	return s.with(Settings{
		"timerPrecisionMs": "100",
		// 5.x writes down the ends of transactions in batches. A check that comes first stores a duplicate, and once
		// a batch is overdue the thread that writes them spins for good. So make every end a full batch, and none overdue.
		"transactionOpMsgMaxSize":    "1",
		"transactionOpBatchInterval": "2000000000",
		"transactionTimeOut":         "1200",
	})
}

func accessControl(v Version) Settings {
	if !v.Major5() {
		return Settings{"aclEnable": "true"}
	}
	const auth = "org.apache.rocketmq.auth."
	return Settings{
		"authenticationEnabled":          "true",
		"authorizationEnabled":           "true",
		"authenticationMetadataProvider": auth + "authentication.provider.LocalAuthenticationMetadataProvider",
		"authorizationMetadataProvider":  auth + "authorization.provider.LocalAuthorizationMetadataProvider",
		"migrateAuthFromV1Enabled":       "true",
	}
}

// roles returns the settings of each broker that shares one name, the first master first.
func (c Config) roles(controllerAddr string) []Settings {
	switch c.Replication {
	case SyncSlave:
		// Without the replica counts 5.x acknowledges what the slave does not have.
		pair := Settings{"slaveReadEnable": "true", "totalReplicas": "2", "inSyncReplicas": "2"}
		return []Settings{
			pair.with(Settings{"brokerRole": "SYNC_MASTER"}),
			pair.with(Settings{"brokerRole": "SLAVE", "brokerId": "1"}),
		}
	case Controller:
		member := Settings{"enableControllerMode": "true", "controllerAddr": controllerAddr, "allAckInSyncStateSet": "true"}
		if !c.FullSize {
			member = member.with(Settings{
				"brokerHeartbeatInterval":         "300",
				"controllerHeartBeatTimeoutMills": "2000",
				"syncBrokerMetadataPeriod":        "500",
				"checkSyncStateSetPeriod":         "1000",
			})
		}
		return []Settings{member, member}
	default:
		return []Settings{nil}
	}
}

// controllerSettings embed a controller of one node in a NameServer.
func (c Config) controllerSettings(addr string) Settings {
	s := Settings{
		"enableControllerInNamesrv": "true",
		"controllerDLegerGroup":     "controllers",
		"controllerDLegerPeers":     "n0-" + addr,
		"controllerDLegerSelfId":    "n0",
		"mappedFileSize":            "16777216",
	}
	if !c.FullSize {
		s["scanNotActiveBrokerInterval"] = "500"
	}
	return s
}
