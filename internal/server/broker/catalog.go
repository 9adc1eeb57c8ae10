package broker

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/metadata"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// catalog knows the configuration in force, and which topics and groups exist. It only reads them: they change by
// entries in the store.
type catalog struct {
	metadata    *metadata.Table
	current     atomic.Pointer[settings]
	configuring sync.Mutex
	overrides   overrides
}

// settings is the configuration in force, with what follows from it. It never changes: an update replaces it.
type settings struct {
	*Config
	since time.Time
	// builtinTopics exist because of the configuration, and so are not stored.
	builtinTopics map[string]*protocol.TopicConfig
	// stamp holds the properties that every message gets.
	stamp  []byte
	region []byte
}

func newSettings(cfg *Config) *settings {
	s := &settings{Config: cfg, since: time.Now(), builtinTopics: builtinTopics(cfg), region: []byte(cfg.Region)}
	s.stamp = protocol.AppendProperty(s.stamp, protocol.PropCluster, cfg.ClusterName)
	s.stamp = protocol.AppendProperty(s.stamp, protocol.PropRegion, cfg.Region)
	s.stamp = protocol.AppendProperty(s.stamp, protocol.PropTraceOn, strconv.FormatBool(cfg.TraceOn))
	return s
}

// config returns the configuration in force, which the caller must not change.
func (c *catalog) config() *Config { return c.current.Load().Config }

// reconfigure reports whether the change alters what the broker advertises.
func (c *catalog) reconfigure(changes map[string]string) (reroute bool, err error) {
	c.configuring.Lock()
	defer c.configuring.Unlock()
	old := c.config()
	cfg := old.clone()
	keys := slices.Sorted(maps.Keys(changes))
	for _, key := range keys {
		if err := cfg.setLive(key, changes[key]); err != nil {
			return false, err
		}
	}
	if err := cfg.Validate(); err != nil {
		return false, err
	}
	if err := c.overrides.save(cfg, keys); err != nil {
		return false, err
	}
	c.current.Store(newSettings(cfg))
	return cfg.Permission != old.Permission || cfg.AutoCreateTopics != old.AutoCreateTopics ||
		cfg.DefaultTopicQueues != old.DefaultTopicQueues || cfg.TraceTopicEnable != old.TraceTopicEnable, nil
}
