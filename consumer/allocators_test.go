package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func queuesOn(topic string, perBroker int, brokers ...string) (queues []rocketmq.Queue) {
	for _, broker := range brokers {
		for id := range perBroker {
			queues = append(queues, rocketmq.Queue{Topic: topic, Broker: broker, ID: id})
		}
	}
	return queues
}

// ownersOf returns, for each queue in order, the members that claim it.
func ownersOf(t *testing.T, allocator Allocator, a Allocation) []string {
	t.Helper()
	claims := map[rocketmq.Queue]string{}
	for _, a.Member = range a.Members {
		own, err := share(allocator, a)
		require.NoError(t, err)
		for _, q := range own {
			claims[q] += a.Member
		}
	}
	owners := make([]string, len(a.Queues))
	for i, q := range a.Queues {
		owners[i] = claims[q]
	}
	return owners
}

func roomsByFirstLetter() Rooms {
	first := func(name string) string { return name[:1] }
	return Rooms{OfBroker: first, OfMember: first}
}

func TestAllocatorsGiveTheDocumentedShares(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		allocator       Allocator
		members, owners string
		queues          []rocketmq.Queue
	}{
		"average":        {AllocateAverage(), "c,a,b", "a,a,a,b,b,b,c,c", queuesOn("T", 8, "b")},
		"too few queues": {AllocateAverage(), "a,b,c", "a,b", queuesOn("T", 2, "b")},
		"string order":   {AllocateAverage(), "c2,c10", "c10,c2", queuesOn("T", 2, "b")},
		"UTF-16 order":   {AllocateAverage(), "\uff21,😀", "😀,\uff21", queuesOn("T", 2, "b")},
		"circle":         {AllocateCircle(), "a,b,c", "a,b,c,a,b", queuesOn("T", 5, "b")},
		"hash":           {AllocateConsistentHash(10), "c1,c2,c3", "c2,c3,c1,c2,c2,c3", queuesOn("T", 6, "b")},
		"machine room":   {AllocateMachineRoom("x"), "a,b", "a,b,a,,,,,,", queuesOn("T", 3, "x@1", "y@1", "x@1@2")},
		"nearby":         {AllocateNearby(AllocateAverage(), roomsByFirstLetter()), "x1,x2,y1", "x1,x1,x2,y1,y1,y1,x1,x2,y1", queuesOn("T", 3, "x", "y", "z")},
		"fixed":          {AllocateFixed(queuesOn("T", 1, "b", "gone")...), "a", "a,", queuesOn("T", 2, "b")},
		"fixed, retries": {AllocateFixed(queuesOn("T", 1, "b")...), "a,b", "a", queuesOn("%RETRY%g", 1, "b")},
	} {
		got := ownersOf(t, c.allocator, Allocation{Members: strings.Split(c.members, ","), Queues: c.queues})
		assert.Equal(t, c.owners, strings.Join(got, ","), name)
	}
}

func TestConsistentHashUsesTheTopicWithItsNamespace(t *testing.T) {
	t.Parallel()
	members, hash := []string{"c1", "c2", "c3"}, AllocateConsistentHash(10)
	assert.Equal(t,
		ownersOf(t, hash, Allocation{Members: members, Queues: queuesOn("ns%T", 16, "b")}),
		ownersOf(t, hash, Allocation{Members: members, Queues: queuesOn("T", 16, "b"), FullTopic: "ns%T"}))
}

func TestEveryQueueHasOneOwnerAndStrangersGetNone(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 5))
	for _, allocator := range []Allocator{
		AllocateAverage(), AllocateCircle(), AllocateConsistentHash(3), AllocateMachineRoom("x", "y"),
		AllocateNearby(AllocateCircle(), roomsByFirstLetter()),
	} {
		for range 30 {
			a := Allocation{Member: "x-stranger", Queues: queuesOn("T", random.IntN(9), "x@1", "y@1")}
			for i := range 1 + random.IntN(9) {
				a.Members = append(a.Members, fmt.Sprintf("%c%d", 'x'+random.IntN(3), i))
			}
			for _, owner := range ownersOf(t, allocator, a) {
				require.Contains(t, a.Members, owner)
			}
			own, err := share(allocator, a)
			require.NoError(t, err)
			require.Empty(t, own)
		}
	}
}

func TestFaultyAllocatorIsAnError(t *testing.T) {
	t.Parallel()
	nowhere := func(string) string { return "" }
	for cause, allocator := range map[string]Allocator{
		"panicked: oops":   AllocatorFunc(func(Allocation) ([]rocketmq.Queue, error) { panic("oops") }),
		"refused":          AllocatorFunc(func(Allocation) ([]rocketmq.Queue, error) { return nil, errors.New("refused") }),
		"not among":        AllocatorFunc(func(Allocation) ([]rocketmq.Queue, error) { return queuesOn("U", 1, "b"), nil }),
		"at least 1 point": AllocateConsistentHash(0),
		"no room is known": AllocateNearby(AllocateAverage(), Rooms{OfBroker: nowhere, OfMember: nowhere}),
		"Rooms.OfBroker":   AllocateNearby(AllocateAverage(), Rooms{}),
	} {
		_, err := share(allocator, Allocation{Member: "a", Members: []string{"a"}, Queues: queuesOn("T", 2, "b")})
		assert.ErrorContains(t, err, cause)
	}
}
