package group

import (
	"context"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// bytesPerSecond bounds the traffic for settings. A 4.9 broker can only send those of all groups at once.
const bytesPerSecond = 100 << 10

// Settings reads what an operator has set for a group on each broker. Apache's brokers leave some of that to the members.
type Settings struct {
	in        *instance.MQClientInstance
	wireGroup string

	mu       sync.Mutex
	byBroker map[string]*brokerSettings
}

type brokerSettings struct {
	mu     sync.Mutex // held during a request, which callers therefore share
	config protocol.GroupConfig
	readAt time.Time
}

func NewSettings(in *instance.MQClientInstance, group string) *Settings {
	return &Settings{in: in, wireGroup: in.Namespace().Wrap(group), byBroker: make(map[string]*brokerSettings)}
}

// On returns the settings on a broker of the topic, and asks again for those older than maxAge.
// If the broker will not say, they are the last that it did, or the defaults.
func (s *Settings) On(ctx context.Context, topic, broker string, maxAge time.Duration) protocol.GroupConfig {
	s.mu.Lock()
	b := s.byBroker[broker]
	if b == nil {
		b = &brokerSettings{config: protocol.NewGroupConfig(s.wireGroup)}
		s.byBroker[broker] = b
	}
	s.mu.Unlock()

	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.readAt) < maxAge {
		return b.config
	}
	config, size, err := s.read(ctx, topic, broker)
	switch {
	case err == nil:
		b.config, b.readAt = config, time.Now().Add(time.Duration(size/bytesPerSecond)*time.Second)
	case ctx.Err() == nil:
		s.in.Log().WithField("group", s.wireGroup).WithError(err).Debugf("cannot read the group's settings on %s", broker)
		b.readAt = time.Now()
	}
	return b.config
}

func (s *Settings) read(ctx context.Context, topic, broker string) (_ protocol.GroupConfig, size int, _ error) {
	config := protocol.NewGroupConfig(s.wireGroup)
	addr, _, err := s.in.Reader(ctx, s.in.Namespace().Wrap(topic), broker, protocol.MasterID)
	if err != nil {
		return config, 0, err
	}
	version, err := s.in.BrokerVersion(ctx, addr)
	if err != nil {
		return config, 0, err
	}
	request := protocol.NewRequest(protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: s.wireGroup}, nil)
	if version < protocol.Version500 {
		request = protocol.NewRequest(protocol.ReqAllGroupConfigs, nil, nil)
	}
	response, err := s.in.Do(ctx, addr, request)
	if err != nil {
		return config, 0, err
	}
	if version >= protocol.Version500 {
		err = protocol.DecodeBody(response.Body, &config)
		return config, len(response.Body), err
	}
	var table protocol.GroupTable
	err = protocol.DecodeBody(response.Body, &table)
	if listed, found := table.Groups[s.wireGroup]; found {
		config = listed
	}
	return config, len(response.Body), err
}
