package broker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// ErrUnknownKey is returned by Config.Set for a key that the broker does not have.
var ErrUnknownKey = errors.New("unknown setting")

// access says what a remote administrator may do with a setting.
type access int

const (
	// live settings are read on each use, so a change takes effect at once.
	live access = iota
	// atStart settings are read once.
	atStart
	// guarded settings are paths and access settings: shown, never changed remotely.
	guarded
	// hidden settings are neither shown nor changed remotely.
	hidden
)

// setting binds a key of broker.conf to a field of one Config.
type setting struct {
	key    string
	access access
	value  settingValue
}

func (c *Config) settings() []setting {
	const ms, maxInt = time.Millisecond, math.MaxInt32
	return []setting{
		{"brokerClusterName", atStart, nameValue{&c.ClusterName}},
		{"brokerName", atStart, nameValue{&c.BrokerName}},
		{"brokerId", atStart, number(&c.BrokerID, 0, maxInt)},
		{"brokerRole", atStart, oneOf(&c.Role, AsyncMaster, SyncMaster, Slave)},
		{"brokerPermission", live, number(&c.Permission, 0, 7)},
		{"namesrvAddr", guarded, listValue{&c.NameServers, ";,"}},
		{"bindAddress", guarded, textValue{&c.BindAddress}},
		{"listenPort", guarded, number(&c.ListenPort, 0, math.MaxUint16)},
		{"brokerIP1", guarded, textValue{&c.AdvertisedHost}},
		{"advertisedPort", guarded, number(&c.AdvertisedPort, 0, math.MaxUint16)},
		{"registerNameServerPeriod", atStart, durationValue{&c.RegisterInterval, ms}},
		{"registerBrokerTimeoutMills", atStart, durationValue{&c.RegisterTimeout, ms}},

		{"enableDLegerCommitLog", guarded, boolValue{&c.Replicated}},
		{"dLegerGroup", guarded, textValue{&c.ReplicaGroup}},
		{"dLegerSelfId", guarded, textValue{&c.ReplicaSelf}},
		{"dLegerPeers", guarded, textValue{&c.ReplicaPeers}},
		{"dLegerSecret", hidden, textValue{&c.ReplicaSecret}},
		{"dLegerElectionTimeout", atStart, durationValue{&c.ElectionTimeout, ms}},

		{"storePathRootDir", guarded, listValue{&c.StoreDirs, ","}},
		{"storePathCommitLog", guarded, listValue{&c.CommitLogDirs, ","}},
		{"flushDiskType", atStart, oneOf(&c.Flush, AsyncFlush, SyncFlush)},
		{"syncFlushTimeout", atStart, durationValue{&c.SyncFlushTimeout, ms}},
		{"flushIntervalCommitLog", atStart, durationValue{&c.FlushInterval, ms}},
		{"mappedFileSizeCommitLog", atStart, number(&c.CommitLogFileSize, 4096, 1<<40)},
		{"mappedFileSizeConsumeQueue", atStart, number(&c.ConsumeQueueFileSize, 20, 1<<40)},
		{"fileReservedTime", live, durationValue{&c.Retention, time.Hour}},
		{"maxCommitLogBytes", atStart, number(&c.RetentionBytes, 0, math.MaxInt64)},
		{"minFreeDiskBytes", atStart, number(&c.MinFreeDiskBytes, 0, math.MaxInt64)},
		{"flushConsumerOffsetInterval", atStart, durationValue{&c.OffsetFlushInterval, ms}},

		{"autoCreateTopicEnable", live, boolValue{&c.AutoCreateTopics}},
		{"autoCreateSubscriptionGroup", live, boolValue{&c.AutoCreateGroups}},
		{"defaultTopicQueueNums", live, number(&c.DefaultTopicQueues, 1, maxInt)},
		{"maxMessageSize", live, number(&c.MaxMessageSize, 1, 1<<30)},
		{"maxTransferCountOnMessageInMemory", live, number(&c.MaxPullMessages, 1, 1<<16)},
		{"maxTransferBytesOnMessageInMemory", live, number(&c.MaxPullBytes, 1, 1<<30)},
		{"longPollingEnable", live, boolValue{&c.LongPolling}},
		{"shortPollingTimeMills", live, durationValue{&c.ShortPollingTime, ms}},
		{"enablePropertyFilter", live, boolValue{&c.PropertyFilter}},
		{"useServerSideResetOffset", live, boolValue{&c.ServerSideReset}},
		{"channelExpiredTimeout", live, durationValue{&c.ClientTimeout, ms}},
		{"lockMaxLiveTime", live, durationValue{&c.LockLifetime, ms}},

		{"traceTopicEnable", live, boolValue{&c.TraceTopicEnable}},
		{"msgTraceTopicName", atStart, nameValue{&c.TraceTopic}},
		{"traceOn", live, boolValue{&c.TraceOn}},
		{"regionId", atStart, nameValue{&c.Region}},

		{"messageDelayLevel", live, levelsValue{&c.DelayLevels}},
		{"timerWheelEnable", live, boolValue{&c.TimerEnable}},
		{"timerMaxDelaySec", live, durationValue{&c.TimerMaxDelay, time.Second}},
		{"recallMessageEnable", live, boolValue{&c.RecallEnable}},
		{"rejectTransactionMessage", live, boolValue{&c.RejectTransactions}},
		{"transactionTimeOut", live, durationValue{&c.TransactionTimeout, ms}},
		{"transactionCheckInterval", live, durationValue{&c.TransactionCheckInterval, ms}},
		{"transactionCheckMax", live, number(&c.TransactionCheckMax, 1, maxInt)},
		{"idempotentSendWindow", atStart, durationValue{&c.IdempotentWindow, ms}},
		{"idempotentSendMaxTokens", atStart, number(&c.IdempotentMaxTokens, 1, maxInt)},
		{"defaultMessageRequestMode", live, oneOf(&c.DefaultRequestMode, "PULL", "POP")},
		{"defaultPopShareQueueNum", live, number(&c.DefaultPopShareCount, -1, maxInt)},
		{"enableRetryTopicV2", atStart, boolValue{&c.PopRetryTopicV2}},
		{"popPollingSize", live, number(&c.PopWaitersPerQueue, 1, maxInt)},

		{"aclEnable", guarded, boolValue{&c.ACLEnable}},
		{"tls.server.mode", guarded, oneOf(&c.TLSMode, "disabled", "permissive", "enforcing")},
		{"tls.server.need.client.auth", guarded, oneOf(&c.TLSClientAuth, "none", "optional", "require")},
		{"tls.server.certPath", hidden, textValue{&c.TLSCertFile}},
		{"tls.server.keyPath", hidden, textValue{&c.TLSKeyFile}},
		{"tls.server.trustCertPath", hidden, textValue{&c.TLSTrustFile}},

		{"serverSocketSndBufSize", atStart, number(&c.SocketSendBuffer, 0, maxInt)},
		{"serverSocketRcvBufSize", atStart, number(&c.SocketReceiveBuffer, 0, maxInt)},
		{"maxFrameSize", atStart, number(&c.MaxFrameSize, 1, remoting.MaxFrameSize)},
		{"maxConnections", atStart, number(&c.MaxConnections, 1, maxInt)},
		{"serverChannelMaxIdleTimeSeconds", atStart, durationValue{&c.ConnectionIdleTime, time.Second}},
		{"maxParkedRequests", live, number(&c.MaxParkedRequests, 1, maxInt)},
		{"maxTopics", live, number(&c.MaxTopics, 1, maxInt)},
		{"maxGroups", live, number(&c.MaxGroups, 1, maxInt)},
		{"maxQueuesPerTopic", live, number(&c.MaxQueuesPerTopic, 1, math.MaxUint16)},
	}
}

// CanonicalKey returns the current spelling of a key that has more than one.
func CanonicalKey(key string) string {
	switch key {
	case "mapedFileSizeCommitLog":
		return "mappedFileSizeCommitLog"
	case "mapedFileSizeConsumeQueue":
		return "mappedFileSizeConsumeQueue"
	case "transactionTimeout":
		return "transactionTimeOut"
	case "traceTopicName":
		return "msgTraceTopicName"
	}
	return key
}

// ConfigKeys lists the keys that Config.Set knows, in their current spelling.
func ConfigKeys() []string {
	var keys []string
	for _, s := range new(Config).settings() {
		keys = append(keys, s.key)
	}
	return keys
}

// Set changes the setting that key names in broker.conf. Its errors do not repeat the key.
func (c *Config) Set(key, value string) error {
	s, err := c.setting(key)
	if err != nil {
		return err
	}
	if err := s.value.parse(value); err != nil {
		return err
	}
	return s.value.check()
}

func (c *Config) setting(key string) (setting, error) {
	all, key := c.settings(), CanonicalKey(key)
	i := slices.IndexFunc(all, func(s setting) bool { return s.key == key })
	if i < 0 {
		return setting{}, ErrUnknownKey
	}
	return all[i], nil
}

// setLive is Set for a running broker: it refuses what would not take effect, and what may not be changed remotely.
func (c *Config) setLive(key, value string) error {
	s, err := c.setting(key)
	switch {
	case err != nil:
	case s.access == atStart:
		err = errors.New("is read only at start: change it in the configuration file and restart the broker")
	case s.access != live:
		err = errGuardedSetting
	default:
		err = c.Set(key, value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

var errGuardedSetting = errors.New("paths, addresses and access settings cannot be changed remotely")

// shown returns the settings that an administrator may read.
func (c *Config) shown() map[string]string {
	out := make(map[string]string)
	for _, s := range c.settings() {
		if s.access != hidden {
			out[s.key] = s.value.String()
		}
	}
	return out
}
