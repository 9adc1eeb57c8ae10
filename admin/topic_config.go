package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	defaultQueues = 8
	maxQueues     = 1 << 16
)

// TopicConfig is a topic's settings on one broker.
type TopicConfig struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// WriteQueues is how many queues producers use. In CreateTopic, 0 means 8. Elsewhere it retires the broker.
	WriteQueues int `json:"writeQueues"`
	// ReadQueues is how many queues consumers read. It cannot be below WriteQueues, or messages would go unread.
	// In CreateTopic, 0 means as many as WriteQueues.
	ReadQueues int `json:"readQueues"`
	// DenyWrites and DenyReads take the topic's permissions away.
	DenyWrites bool `json:"denyWrites"`
	DenyReads  bool `json:"denyReads"`
	// Ordered pins the topic's queues on the NameServers, so that no sharding key moves while a broker is down.
	// A topic whose "message.type" is "FIFO" is pinned too. Apache's NameServers need orderMessageEnable=true.
	Ordered bool `json:"ordered,omitempty"`
	// Attributes, such as "message.type": "PRIORITY", need RocketMQ 5.
	Attributes map[string]string `json:"attributes,omitempty"`
}

func topicConfigOf(wire protocol.TopicConfig) TopicConfig {
	return TopicConfig{
		WriteQueues: int(wire.WriteQueues), ReadQueues: int(wire.ReadQueues),
		DenyWrites: wire.Perm&protocol.PermWrite == 0, DenyReads: wire.Perm&protocol.PermRead == 0,
		Ordered: wire.Order, Attributes: maps.Clone(wire.Attributes),
	}
}

func (c TopicConfig) isPinned() bool { return c.Ordered || c.Attributes["message.type"] == "FIFO" }

func (c TopicConfig) on(b Broker) writeQueues {
	return writeQueues{b.Name, c.WriteQueues, c.isPinned()}
}

// request returns what turns the topic as it is into c, and keeps the settings that TopicConfig does not have.
func (c TopicConfig) request(current protocol.TopicConfig) (*protocol.CreateTopicRequest, error) {
	if c.WriteQueues < 0 || c.ReadQueues > maxQueues {
		return nil, fmt.Errorf("rocketmq: a topic has 1 to %d queues per broker", maxQueues)
	}
	if c.ReadQueues < c.WriteQueues {
		return nil, fmt.Errorf("rocketmq: with %d write queues and %d read queues, some messages would never be read", c.WriteQueues, c.ReadQueues)
	}
	perm := current.Perm | protocol.PermWrite | protocol.PermRead
	if c.DenyWrites {
		perm &^= protocol.PermWrite
	}
	if c.DenyReads {
		perm &^= protocol.PermRead
	}
	var attributes []string
	changes := attributeChanges(current.Attributes, c.Attributes)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if strings.ContainsAny(key+changes[key], ",=") {
			return nil, fmt.Errorf("rocketmq: attribute %q cannot hold a comma or an equals sign", key[1:])
		}
		attributes = append(attributes, strings.TrimSuffix(key+"="+changes[key], "="))
	}
	return &protocol.CreateTopicRequest{
		Topic: current.Name, DefaultTopic: protocol.TemplateTopic, ReadQueues: int32(c.ReadQueues), WriteQueues: int32(c.WriteQueues),
		Perm: perm, FilterType: cmp.Or(current.FilterType, protocol.SingleTag), SysFlag: current.SysFlag, Order: c.Ordered,
		Attributes: strings.Join(attributes, ","),
	}, nil
}

// attributeChanges returns the difference as brokers take it: "+key" with a value, or "-key".
func attributeChanges(current, wanted map[string]string) map[string]string {
	changes := make(map[string]string)
	for key := range current {
		if wanted[key] == "" {
			changes["-"+key] = ""
		}
	}
	for key, value := range wanted {
		if value != "" && value != current[key] {
			changes["+"+key] = value
		}
	}
	return changes
}
