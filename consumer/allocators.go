package consumer

import (
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

// AllocateAverage gives each member a run of consecutive queues; the first
// members get one more if the queues do not divide evenly. It is the default,
// and matches Java's AllocateMessageQueueAveragely.
func AllocateAverage() Allocator {
	return byPosition(func(queues []rocketmq.Queue, position, members int) []rocketmq.Queue {
		each, extra := len(queues)/members, len(queues)%members
		from := position*each + min(position, extra)
		if position < extra {
			each++
		}
		return slices.Clone(queues[from : from+each])
	})
}

// AllocateCircle deals the queues out like cards, which spreads each member
// over the brokers. It matches Java's AllocateMessageQueueAveragelyByCircle.
func AllocateCircle() Allocator {
	return byPosition(func(queues []rocketmq.Queue, position, members int) (own []rocketmq.Queue) {
		for i := position; i < len(queues); i += members {
			own = append(own, queues[i])
		}
		return own
	})
}

// AllocateMachineRoom shares out only the queues of brokers named
// "room@name" with one of the given rooms; the group reads no others.
// It matches Java's AllocateMessageQueueByMachineRoom.
func AllocateMachineRoom(rooms ...string) Allocator {
	rooms = slices.Clone(rooms)
	return byPosition(func(all []rocketmq.Queue, position, members int) []rocketmq.Queue {
		queues := slices.DeleteFunc(slices.Clone(all), func(q rocketmq.Queue) bool {
			// Java's split drops empty parts at the end.
			parts := strings.Split(strings.TrimRight(q.Broker, "@"), "@")
			return len(parts) != 2 || !slices.Contains(rooms, parts[0])
		})
		each := len(queues) / members
		own := slices.Clone(queues[position*each : (position+1)*each])
		if leftover := members*each + position; leftover < len(queues) {
			own = append(own, queues[leftover])
		}
		return own
	})
}

// byPosition is an allocator that needs only the member's place in the group.
type byPosition func(queues []rocketmq.Queue, position, members int) []rocketmq.Queue

func (f byPosition) Allocate(a Allocation) ([]rocketmq.Queue, error) {
	position := slices.Index(a.Members, a.Member)
	if position < 0 {
		return nil, nil
	}
	return f(a.Queues, position, len(a.Members)), nil
}

// AllocateConsistentHash places members on a hash ring, so that few queues move
// when one joins or leaves, at the price of uneven shares. Each member gets
// the given number of points on the ring; Java's default is 10.
// It matches Java's AllocateMessageQueueConsistentHash.
func AllocateConsistentHash(points int) Allocator {
	return AllocatorFunc(func(a Allocation) (own []rocketmq.Queue, err error) {
		if points < 1 {
			return nil, fmt.Errorf("a consistent hash needs at least 1 point per member, got %d", points)
		}
		if !slices.Contains(a.Members, a.Member) {
			return nil, nil
		}
		owners := hashRing(a.Members, points)
		ring := slices.Sorted(maps.Keys(owners))
		for _, q := range a.Queues {
			topic := a.FullTopic
			if topic == "" {
				topic = q.Topic
			}
			key := fmt.Sprintf("MessageQueue [topic=%s, brokerName=%s, queueId=%d]", topic, q.Broker, q.ID)
			next, _ := slices.BinarySearch(ring, ringPosition(key))
			if owners[ring[next%len(ring)]] == a.Member {
				own = append(own, q)
			}
		}
		return own, nil
	})
}

func hashRing(members []string, points int) map[uint32]string {
	owners := make(map[uint32]string, len(members)*points)
	placed := make(map[string]int, len(members)) // An id that is listed twice numbers on.
	for _, member := range members {
		for range points {
			owners[ringPosition(fmt.Sprintf("%s-%d", member, placed[member]))] = member
			placed[member]++
		}
	}
	return owners
}

func ringPosition(key string) uint32 {
	sum := md5.Sum([]byte(key))
	return binary.BigEndian.Uint32(sum[:])
}

// Rooms tells [AllocateNearby] where brokers and members run. Both functions
// must know every broker and every member, not only the local ones.
type Rooms struct {
	_ struct{} // Literals must name their fields, so that more can be added.

	// OfBroker returns the room of the broker with that name.
	OfBroker func(broker string) string
	// OfMember returns the room of the member with that client id.
	OfMember func(clientID string) string
}

// AllocateNearby lets the members of each room share that room's queues, by
// way of inner. The queues of a room without members are shared by everyone.
// It matches Java's AllocateMachineRoomNearby.
func AllocateNearby(inner Allocator, rooms Rooms) Allocator {
	return AllocatorFunc(func(a Allocation) ([]rocketmq.Queue, error) {
		if inner == nil || rooms.OfBroker == nil || rooms.OfMember == nil {
			return nil, errors.New("AllocateNearby needs an inner allocator, Rooms.OfBroker and Rooms.OfMember")
		}
		if !slices.Contains(a.Members, a.Member) {
			return nil, nil
		}
		queues, err := byRoom(a.Queues, func(q rocketmq.Queue) string { return rooms.OfBroker(q.Broker) })
		if err != nil {
			return nil, err
		}
		members, err := byRoom(a.Members, rooms.OfMember)
		if err != nil {
			return nil, err
		}
		var own []rocketmq.Queue
		for _, room := range slices.Sorted(maps.Keys(queues)) {
			part := a
			part.Queues = queues[room]
			if local, inhabited := members[room]; inhabited {
				if !slices.Contains(local, a.Member) {
					continue
				}
				part.Members = local
			}
			got, err := inner.Allocate(part)
			if err != nil {
				return nil, err
			}
			own = append(own, got...)
		}
		return own, nil
	})
}

func byRoom[T any](items []T, roomOf func(T) string) (map[string][]T, error) {
	rooms := make(map[string][]T)
	for _, item := range items {
		room := roomOf(item)
		if room == "" {
			return nil, fmt.Errorf("no room is known for %v", item)
		}
		rooms[room] = append(rooms[room], item)
	}
	return rooms, nil
}

// AllocateFixed gives the member those of the listed queues that exist,
// whoever else is in the group, like Java's AllocateMessageQueueByConfig.
// The members' lists together should name every queue once.
//
// Unless the list names one of its queues, the group's retry topic is shared
// as by [AllocateAverage], so that failed messages still come back.
func AllocateFixed(queues ...rocketmq.Queue) Allocator {
	queues = slices.Clone(queues)
	return AllocatorFunc(func(a Allocation) ([]rocketmq.Queue, error) {
		own := slices.DeleteFunc(slices.Clone(a.Queues), func(q rocketmq.Queue) bool {
			return !slices.Contains(queues, q)
		})
		if len(own) == 0 && len(a.Queues) > 0 && strings.HasPrefix(a.Queues[0].Topic, "%RETRY%") {
			return AllocateAverage().Allocate(a)
		}
		return own, nil
	})
}
