package consumer

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf16"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// An Allocator decides which queues of a topic one member of a group reads.
//
// No coordinator checks the result: each member calls its own Allocator. All
// members must therefore use the same one, and it must depend on nothing but
// its argument and settings that they share.
type Allocator interface {
	// Allocate returns the share of a.Member, a subset of a.Queues. After an
	// error the member keeps the queues that it has.
	Allocate(a Allocation) ([]rocketmq.Queue, error)
}

// AllocatorFunc makes an [Allocator] of a function.
type AllocatorFunc func(Allocation) ([]rocketmq.Queue, error)

// Allocate calls f.
func (f AllocatorFunc) Allocate(a Allocation) ([]rocketmq.Queue, error) { return f(a) }

// Allocation is what a member knows when it works out its share of one topic.
// Its lists are in the order that Java members use.
type Allocation struct {
	// Group is the consumer group.
	Group string
	// FullTopic is the topic as brokers name it, with the client's namespace.
	// Empty means that it is the topic of Queues.
	FullTopic string
	// Member is the client id of the member that asks.
	Member string
	// Members holds the client ids of the whole group, sorted.
	Members []string
	// Queues holds the topic's readable queues, sorted by broker and id.
	Queues []rocketmq.Queue
}

// share sorts a's lists and asks the allocator, which may be the user's code.
func share(allocator Allocator, a Allocation) (queues []rocketmq.Queue, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			queues, err = nil, fmt.Errorf("the allocator panicked: %v", cause)
		}
	}()
	known := make(map[rocketmq.Queue]bool, len(a.Queues))
	for _, q := range a.Queues {
		known[q] = true
	}
	a.Members = slices.SortedFunc(slices.Values(a.Members), compareAsJava)
	a.Queues = slices.SortedFunc(slices.Values(a.Queues), compareQueues)

	queues, err = allocator.Allocate(a)
	if err != nil {
		return nil, fmt.Errorf("allocate queues: %w", err)
	}
	for _, q := range queues {
		if !known[q] {
			return nil, fmt.Errorf("the allocator returned %v, which is not among the queues it was given", q)
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(queues), compareQueues)), nil
}

func compareQueues(a, b rocketmq.Queue) int {
	return cmp.Or(compareAsJava(a.Topic, b.Topic), compareAsJava(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// compareAsJava orders strings by UTF-16 unit, which differs from Go's order
// for characters beyond U+FFFF.
func compareAsJava(a, b string) int {
	if a == b {
		return 0
	}
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
