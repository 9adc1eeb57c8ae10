package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

func TestAllocatorsGiveJavasShares(t *testing.T) {
	t.Parallel()
	roomOf := func(name string) string { return strings.Split(name, "@")[0] }
	rooms := []string{"east", "north"}
	allocators := map[string]consumer.Allocator{
		"average": consumer.AllocateAverage(),
		"circle":  consumer.AllocateCircle(),
		"hash":    consumer.AllocateConsistentHash(10),
		"room":    consumer.AllocateMachineRoom(rooms...),
		"nearby":  consumer.AllocateNearby(consumer.AllocateAverage(), consumer.Rooms{OfBroker: roomOf, OfMember: roomOf}),
	}
	eachVersion(t, func(t *testing.T, v apache.Version) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 60 {
			members, queues := randomGroup(random)
			for name, allocator := range allocators {
				shares, err := java(t, v).Allocate(t.Context(), peer.Allocation{
					Strategy: name, Points: 10, Rooms: rooms, Members: members, Queues: mapped(queues, peerQueue),
				})
				require.NoError(t, err)
				for i, member := range members {
					share, err := allocator.Allocate(consumer.Allocation{Group: "group", Member: member, Members: members, Queues: queues})
					require.NoError(t, err)
					require.ElementsMatch(t, shares[i], mapped(share, peerQueue), "%s for %s of %v, over %v", name, member, members, queues)
				}
			}
		}
	})
}

// randomGroup returns sorted members and queues, spread over three machine rooms.
func randomGroup(random *rand.Rand) (members []string, queues []rocketmq.Queue) {
	room := func() string { return []string{"east", "north", "west"}[random.IntN(3)] }
	for i := range 1 + random.IntN(12) {
		members = append(members, fmt.Sprintf("%s@%d#%d", room(), random.IntN(1000), i))
	}
	for i := range 1 + random.IntN(4) {
		broker := fmt.Sprintf("%s@broker-%d", room(), i)
		for id := range 1 + random.IntN(12) {
			queues = append(queues, rocketmq.Queue{Topic: "orders", Broker: broker, ID: id})
		}
	}
	slices.Sort(members)
	slices.SortFunc(queues, rocketmq.Queue.Compare)
	return members, queues
}

func peerQueue(q rocketmq.Queue) peer.Queue { return peer.Queue(q) }
