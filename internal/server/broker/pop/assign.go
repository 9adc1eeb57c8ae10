package pop

import (
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Mode says how a group that lets the broker assign its queues consumes a topic.
type Mode struct {
	Pop bool
	// Share is how many other members' queues each member pops too. 0 or less means all.
	Share int32
}

// ModeOf returns the mode that was set for a group and topic, if any.
func (s *Service) ModeOf(group, topic string) (Mode, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mode, found := s.modes[subscription{group, topic}]
	return mode, found
}

// Assign returns one member's queues, given all of a topic's and every member's client id. It returns nil, which
// tells the member to keep what it has, if it does not know the strategy or the group has no members.
func Assign(mode Mode, strategy string, queues []protocol.Queue, members []string, member string) []protocol.Queue {
	if strategy != "AVG" && strategy != "AVG_BY_CIRCLE" || len(members) == 0 || len(queues) == 0 {
		return nil
	}
	queues = slices.SortedFunc(slices.Values(queues), protocol.Queue.Compare)
	share := int(mode.Share)
	if mode.Pop && (share <= 0 || share >= len(members)-1) {
		for i := range queues {
			queues[i].ID = protocol.AllQueues
		}
		return slices.Compact(queues)
	}
	place := slices.Index(slices.Sorted(slices.Values(members)), member)
	switch {
	case place < 0:
		return []protocol.Queue{}
	case !mode.Pop:
		share = 0
	case len(members) > len(queues):
		return []protocol.Queue{queues[place%len(queues)]}
	}
	own := []protocol.Queue{}
	for i, q := range queues {
		if ahead := (owner(strategy, i, len(queues), len(members)) - place + len(members)) % len(members); ahead <= share {
			own = append(own, q)
		}
	}
	return own
}

// owner returns the place of the member that a strategy gives a queue to.
func owner(strategy string, queue, queues, members int) int {
	if strategy == "AVG_BY_CIRCLE" {
		return queue % members
	}
	each, withOneMore := queues/members, queues%members
	if queue < withOneMore*(each+1) {
		return queue / (each + 1)
	}
	return (queue - withOneMore) / each
}
