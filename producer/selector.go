package producer

import (
	"hash/fnv"
	"unicode/utf16"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// Selector picks a message's queue. It is asked once per message, from many
// goroutines, and retries stay on its choice.
type Selector interface {
	// Select returns one of queues, which is never empty. As for sharding
	// keys, the list keeps the queues of a broker that is away or read-only, so
	// that a choice by position does not move. Select must change neither argument.
	Select(message *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error)
}

// SelectorFunc makes a function a [Selector].
type SelectorFunc func(message *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error)

// Select calls f.
func (f SelectorFunc) Select(message *rocketmq.Message, queues []rocketmq.Queue) (rocketmq.Queue, error) {
	return f(message, queues)
}

// KeyHash is a way to map sharding keys to queues. All producers of a topic must use the same.
type KeyHash int

const (
	// JavaHash picks the queue that Java's SelectMessageQueueByHash picks for a string.
	JavaHash KeyHash = iota
	// ClientGoHash is the FNV-1a hash of rocketmq-client-go's hash selector.
	ClientGoHash
)

func (h KeyHash) index(key string, queues int) int {
	if h == ClientGoHash {
		hash := fnv.New32a()
		hash.Write([]byte(key))
		return int(hash.Sum32() % uint32(queues))
	}
	var hash int32
	for _, r := range key {
		for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
			hash = 31*hash + int32(unit)
		}
	}
	index := int(hash) % queues
	return max(index, -index)
}
