package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// pinnedList is a topic's orderTopicConf: the queues that producers use in place of the route's. A broker that is down
// stays in it, so no key moves. Its order decides each key's queue, and is therefore kept.
type pinnedList []pinnedBroker

type pinnedBroker struct {
	name   string
	queues int
}

func parsePinnedList(text string) (list pinnedList) {
	for entry := range strings.SplitSeq(text, ";") {
		if name, count, ok := strings.Cut(entry, ":"); ok {
			queues, _ := strconv.Atoi(count)
			list = append(list, pinnedBroker{name, queues})
		}
	}
	return list
}

func (l pinnedList) String() string {
	entries := make([]string, len(l))
	for i, b := range l {
		entries[i] = fmt.Sprintf("%s:%d", b.name, b.queues)
	}
	return strings.Join(entries, ";")
}

func (l pinnedList) index(broker string) int {
	return slices.IndexFunc(l, func(b pinnedBroker) bool { return b.name == broker })
}

// with gives a broker that many queues. A new broker goes last, and one without queues leaves.
func (l pinnedList) with(broker string, queues int) pinnedList {
	if i := l.index(broker); i >= 0 {
		l[i].queues = queues
	} else {
		l = append(l, pinnedBroker{broker, queues})
	}
	return slices.DeleteFunc(l, func(b pinnedBroker) bool { return b.queues <= 0 })
}

// pinned returns the list of the first NameServer that has one, since another may have lost it.
func (a *Admin) pinned(ctx context.Context, wireTopic string) (pinnedList, error) {
	servers, err := a.nameServers(ctx)
	if err != nil {
		return nil, err
	}
	texts, err := gather(servers, func(server Broker) ([]string, error) {
		response, err := a.do(ctx, server.Address, protocol.ReqGetKV, &protocol.KVRequest{Namespace: protocol.OrderTopicKVNamespace, Key: wireTopic}, nil)
		var answer protocol.KVResponse
		if err == nil {
			err = protocol.DecodeHeader(response, &answer)
		} else if hasCode(err, protocol.QueryNotFound) {
			err = nil
		}
		return one(answer.Value, err)
	})
	if len(texts) == 0 {
		return nil, err
	}
	for _, text := range texts {
		if text != "" {
			return parsePinnedList(text), nil
		}
	}
	return nil, nil
}

// writeQueues is what a call has made of a topic on one broker.
type writeQueues struct {
	broker  string
	count   int
	ordered bool
}

// updatePinned brings a topic's pinned list up to date, and starts one if the topic is ordered.
func (a *Admin) updatePinned(ctx context.Context, wireTopic string, changes []writeQueues) error {
	if len(changes) == 0 {
		return nil
	}
	list, err := a.pinned(ctx, wireTopic)
	if err != nil {
		return err
	}
	if list == nil {
		if !slices.ContainsFunc(changes, func(c writeQueues) bool { return c.ordered }) {
			return nil
		}
		// Producers have used the route's queues by broker name until now.
		groups, queues, err := a.currentRoute(ctx, wireTopic)
		if err != nil {
			return err
		}
		for _, b := range groups.masters() {
			list = list.with(b.Name, int(queuesOn(queues, b).WriteQueues))
		}
	}
	for _, c := range changes {
		list = list.with(c.broker, c.count)
	}
	if len(list) == 0 {
		return a.DeleteKV(ctx, protocol.OrderTopicKVNamespace, wireTopic)
	}
	return a.PutKV(ctx, protocol.OrderTopicKVNamespace, wireTopic, list.String())
}

// unpin removes a topic's pinned list, if it has one.
func (a *Admin) unpin(ctx context.Context, wireTopic string) error {
	if list, err := a.pinned(ctx, wireTopic); list == nil {
		return err
	}
	return a.DeleteKV(ctx, protocol.OrderTopicKVNamespace, wireTopic)
}

func withoutQueues(brokers []string) (changes []writeQueues) {
	for _, name := range brokers {
		changes = append(changes, writeQueues{broker: name})
	}
	return changes
}
