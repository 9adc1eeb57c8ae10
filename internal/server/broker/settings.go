package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/magiconair/properties"
	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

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
func (b *Broker) config() *Config { return b.current.Load().Config }

func (b *Broker) showConfig(context.Context, *listener.Request) (*remoting.Command, error) {
	current := b.current.Load()
	shown := current.shown()
	var text strings.Builder
	// Apache's broker escapes nothing. Line breaks are the exception here, since they would read as further settings.
	escape := strings.NewReplacer("\n", `\n`, "\r", `\r`)
	for _, key := range slices.Sorted(maps.Keys(shown)) {
		text.WriteString(key + "=" + escape.Replace(shown[key]) + "\n")
	}
	version := protocol.EncodeBody(protocol.DataVersion{Time: current.since.UnixMilli()})
	return protocol.NewResponse(protocol.Success, &protocol.BrokerConfigResponse{Version: string(version)}, []byte(text.String())), nil
}

// updateConfig makes every change of the request or none. They last until the broker stops.
func (b *Broker) updateConfig(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
	const maxSize = 64 << 10
	if len(req.Body) > maxSize {
		return nil, refuse(protocol.InvalidParameter, "the settings take %d bytes; the limit is %d", len(req.Body), maxSize)
	}
	changes, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(req.Body)
	if err != nil {
		return nil, invalid(err)
	}
	if changes.Len() == 0 {
		return nil, refuse(protocol.InvalidParameter, "the request names no setting")
	}
	reroute, err := b.reconfigure(changes.Map())
	switch {
	case errors.Is(err, errGuardedSetting):
		return nil, refuse(protocol.NoPermission, "%v", err)
	case err != nil:
		return nil, invalid(err)
	}
	b.log.WithFields(logrus.Fields{"peer": req.Conn().RemoteAddr().String(), "keys": changes.Keys()}).Info("settings changed")
	if reroute {
		err = b.announce(ctx)
	}
	return success(), err
}

// reconfigure reports whether the change alters what the broker advertises.
func (b *Broker) reconfigure(changes map[string]string) (reroute bool, err error) {
	b.configuring.Lock()
	defer b.configuring.Unlock()
	old := b.config()
	cfg := old.clone()
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if err := cfg.setLive(key, strings.TrimSpace(changes[key])); err != nil {
			return false, err
		}
	}
	if err := cfg.Validate(); err != nil {
		return false, err
	}
	b.current.Store(newSettings(cfg))
	return cfg.Permission != old.Permission || cfg.AutoCreateTopics != old.AutoCreateTopics ||
		cfg.DefaultTopicQueues != old.DefaultTopicQueues || cfg.TraceTopicEnable != old.TraceTopicEnable, nil
}
