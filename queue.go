package rocketmq

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// Queue names one queue of a topic. It can be a map key, in JSON too.
type Queue struct {
	// Topic is the topic's name, without a namespace.
	Topic string
	// Broker is the name of the broker, shared by a master and its replicas.
	Broker string
	// ID counts the topic's queues on that broker, from 0.
	ID int
}

// String returns "topic/broker/id".
func (q Queue) String() string { return q.Topic + "/" + q.Broker + "/" + strconv.Itoa(q.ID) }

// Compare orders queues by topic, broker and id, as every RocketMQ client does.
func (q Queue) Compare(other Queue) int {
	return cmp.Or(cmp.Compare(q.Topic, other.Topic), cmp.Compare(q.Broker, other.Broker), cmp.Compare(q.ID, other.ID))
}

// MarshalText returns the form of [Queue.String].
func (q Queue) MarshalText() ([]byte, error) { return []byte(q.String()), nil }

// UnmarshalText reads the form of [Queue.String].
func (q *Queue) UnmarshalText(text []byte) error {
	topic, rest, _ := strings.Cut(string(text), "/")
	slash := strings.LastIndexByte(rest, '/')
	id, err := strconv.ParseInt(rest[slash+1:], 10, 32)
	if slash < 0 || err != nil {
		return fmt.Errorf("rocketmq: queue %q is not of the form topic/broker/id", text)
	}
	*q = Queue{Topic: topic, Broker: rest[:slash], ID: int(id)}
	return nil
}
