package broker

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// FlushMode says when a send is acknowledged.
type FlushMode string

const (
	// AsyncFlush acknowledges once the operating system has the message, which survives the process but not the machine.
	AsyncFlush FlushMode = "ASYNC_FLUSH"
	// SyncFlush acknowledges once the disk has the message.
	SyncFlush FlushMode = "SYNC_FLUSH"
)

// Role is Apache's brokerRole.
type Role string

const (
	AsyncMaster Role = "ASYNC_MASTER"
	SyncMaster  Role = "SYNC_MASTER"
	Slave       Role = "SLAVE"
)

// Config holds a broker's settings. Start from DefaultConfig. The table in config_keys.go gives each field's name in
// broker.conf, its range, and whether it may change while the broker runs.
type Config struct {
	ClusterName string
	BrokerName  string
	BrokerID    int64
	Role        Role
	// Permission is ANDed with each topic's: 2 write, 4 read.
	Permission  int
	NameServers []string
	// BindAddress and ListenPort are where the broker listens; port 0 picks a free one.
	BindAddress string
	ListenPort  int
	// AdvertisedHost (brokerIP1) and AdvertisedPort go into routes and message ids. Unset, they follow the listener.
	AdvertisedHost   string
	AdvertisedPort   int
	RegisterInterval time.Duration
	RegisterTimeout  time.Duration

	// Replicated makes the broker ReplicaSelf among ReplicaPeers. The group then decides BrokerID and Role.
	Replicated                              bool
	ReplicaGroup, ReplicaSelf, ReplicaPeers string
	ReplicaSecret                           string
	ElectionTimeout                         time.Duration

	// StoreDirs holds the data directory. Any further entries are extra commit log directories.
	StoreDirs []string
	// CommitLogDirs replaces the commit log's place under StoreDirs.
	CommitLogDirs []string
	Flush         FlushMode
	// SyncFlushTimeout is how long a sync may take under SyncFlush before new writes are refused.
	SyncFlushTimeout     time.Duration
	FlushInterval        time.Duration
	CommitLogFileSize    int64
	ConsumeQueueFileSize int64
	Retention            time.Duration
	// RetentionBytes bounds the commit log's size; 0 means no bound.
	RetentionBytes int64
	// MinFreeDiskBytes is the free space under which sends are refused; 0 leaves it to the store.
	MinFreeDiskBytes    int64
	OffsetFlushInterval time.Duration

	AutoCreateTopics   bool
	AutoCreateGroups   bool
	DefaultTopicQueues int
	MaxMessageSize     int
	// MaxPullMessages and MaxPullBytes bound one pull reply, which always holds at least one match.
	MaxPullMessages  int
	MaxPullBytes     int
	LongPolling      bool
	ShortPollingTime time.Duration
	PropertyFilter   bool
	// ServerSideReset makes the broker apply offset resets itself, as 5.x does, rather than ask the consumers to.
	ServerSideReset bool
	// ClientTimeout is how long membership outlives the last heartbeat.
	ClientTimeout time.Duration
	LockLifetime  time.Duration

	TraceTopicEnable bool
	TraceTopic       string
	TraceOn          bool
	Region           string

	DelayLevels              []time.Duration
	TimerEnable              bool
	TimerMaxDelay            time.Duration
	RecallEnable             bool
	RejectTransactions       bool
	TransactionTimeout       time.Duration
	TransactionCheckInterval time.Duration
	TransactionCheckMax      int
	// IdempotentWindow and IdempotentMaxTokens bound how long, and how many, send tokens are remembered.
	IdempotentWindow    time.Duration
	IdempotentMaxTokens int
	// DefaultRequestMode is PULL or POP.
	DefaultRequestMode   string
	DefaultPopShareCount int
	PopRetryTopicV2      bool
	// PopWaitersPerQueue bounds the parked pops of one group on one queue.
	PopWaitersPerQueue int

	ACLEnable bool
	// TLSMode is disabled, permissive or enforcing. TLSClientAuth is none, optional or require.
	TLSMode       string
	TLSCertFile   string
	TLSKeyFile    string
	TLSTrustFile  string
	TLSClientAuth string

	// SocketSendBuffer and SocketReceiveBuffer are in bytes; 0 leaves the system's choice.
	SocketSendBuffer    int
	SocketReceiveBuffer int
	MaxFrameSize        int
	MaxConnections      int
	ConnectionIdleTime  time.Duration
	MaxParkedRequests   int
	MaxTopics           int
	MaxGroups           int
	MaxQueuesPerTopic   int
}

// DefaultConfig returns Apache's defaults, except that it listens on loopback, has every feature on, allows larger
// pulls, stores offsets more often and names no data directory.
func DefaultConfig() Config {
	const s, m, h = time.Second, time.Minute, time.Hour
	return Config{
		ClusterName:      "DefaultCluster",
		BrokerName:       "broker-a",
		Role:             AsyncMaster,
		Permission:       6,
		BindAddress:      "127.0.0.1",
		ListenPort:       10911,
		RegisterInterval: 30 * s,
		RegisterTimeout:  3 * s,
		ElectionTimeout:  500 * time.Millisecond,

		Flush:                AsyncFlush,
		SyncFlushTimeout:     5 * s,
		FlushInterval:        500 * time.Millisecond,
		CommitLogFileSize:    1 << 30,
		ConsumeQueueFileSize: 6_000_000,
		Retention:            72 * h,
		OffsetFlushInterval:  s,

		AutoCreateTopics:   true,
		AutoCreateGroups:   true,
		DefaultTopicQueues: 8,
		MaxMessageSize:     4 << 20,
		MaxPullMessages:    1024,
		MaxPullBytes:       1 << 20,
		LongPolling:        true,
		ShortPollingTime:   s,
		PropertyFilter:     true,
		ServerSideReset:    true,
		ClientTimeout:      120 * s,
		LockLifetime:       60 * s,

		TraceTopicEnable: true,
		TraceTopic:       "RMQ_SYS_TRACE_TOPIC",
		TraceOn:          true,
		Region:           "DefaultRegion",

		DelayLevels: []time.Duration{
			s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h,
		},
		TimerEnable:              true,
		TimerMaxDelay:            72 * h,
		RecallEnable:             true,
		TransactionTimeout:       6 * s,
		TransactionCheckInterval: 30 * s,
		TransactionCheckMax:      15,
		IdempotentWindow:         2 * m,
		IdempotentMaxTokens:      1_000_000,
		DefaultRequestMode:       "PULL",
		DefaultPopShareCount:     -1,
		PopWaitersPerQueue:       1024,

		TLSMode:       "permissive",
		TLSClientAuth: "none",

		MaxFrameSize:       16 << 20,
		MaxConnections:     10_000,
		ConnectionIdleTime: 120 * s,
		MaxParkedRequests:  100_000,
		MaxTopics:          50_000,
		MaxGroups:          25_000,
		MaxQueuesPerTopic:  1024,
	}
}

// frameOverhead is the room a frame needs around its largest message, for the header and the properties.
const frameOverhead = 256 << 10

// Validate reports every setting that is out of range or contradicts another, by its key in broker.conf.
func (c *Config) Validate() error {
	var errs []error
	for _, s := range c.settings() {
		if err := s.value.check(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.key, err))
		}
	}
	errs = append(errs, c.validateReplication())
	if need := max(c.MaxMessageSize, c.MaxPullBytes) + frameOverhead; c.MaxFrameSize < need {
		errs = append(errs, fmt.Errorf("maxFrameSize: %d is too small for maxMessageSize and maxTransferBytesOnMessageInMemory, "+
			"which need %d; no frame may exceed 16 MiB", c.MaxFrameSize, need))
	}
	if c.DefaultTopicQueues > c.MaxQueuesPerTopic {
		errs = append(errs, fmt.Errorf("defaultTopicQueueNums: %d is above maxQueuesPerTopic, %d", c.DefaultTopicQueues, c.MaxQueuesPerTopic))
	}
	for _, addr := range c.NameServers {
		if !strings.Contains(addr, ":") {
			errs = append(errs, fmt.Errorf("namesrvAddr: %q has no port: write host:port", addr))
		}
	}
	if ip := net.ParseIP(c.AdvertisedHost); ip != nil && ip.IsUnspecified() {
		errs = append(errs, fmt.Errorf("brokerIP1: clients cannot connect to %s: name an address that they can reach", ip))
	}
	return errors.Join(errs...)
}

func (c *Config) clone() *Config {
	out := *c
	out.NameServers = slices.Clone(c.NameServers)
	out.StoreDirs = slices.Clone(c.StoreDirs)
	out.CommitLogDirs = slices.Clone(c.CommitLogDirs)
	out.DelayLevels = slices.Clone(c.DelayLevels)
	return &out
}

// logDirs returns the commit log's directories, or nil for the store's default.
func (c *Config) logDirs() []string {
	if len(c.CommitLogDirs) > 0 || len(c.StoreDirs) == 1 {
		return c.CommitLogDirs
	}
	var dirs []string
	for _, dir := range c.StoreDirs {
		dirs = append(dirs, filepath.Join(dir, "commitlog"))
	}
	return dirs
}
