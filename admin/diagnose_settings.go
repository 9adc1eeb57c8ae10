package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// diagnoseSettings looks for topics and groups whose settings leave messages without a reader, or move keys.
func (a *Admin) diagnoseSettings(ctx context.Context, b Broker) (findings []Finding, _ error) {
	groups, err := a.groupConfigs(ctx, b)
	if err != nil {
		return nil, err
	}
	table, err := query[protocol.TopicTable](ctx, a, b.Address, protocol.ReqAllTopicConfigs, nil)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if !a.ns.Holds(name) || protocol.IsSystemGroup(name) {
			continue
		}
		group, wanted := a.ns.Unwrap(name), groups[name].RetryQueues
		if retry, exists := table.Topics[protocol.RetryTopic(name)]; wanted < 1 || exists && retry.ReadQueues < wanted {
			findings = append(findings, Finding{Kind: RetryQueuesMissing, Broker: b.Name, Group: group, Detail: fmt.Sprintf(
				"group %s has retryQueueNums=%d on broker %s and %d retry queues, so Apache's brokers lose messages that are sent back; make the two equal, and at least 1",
				group, wanted, b.Name, retry.ReadQueues)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(table.Topics)) {
		if !a.ns.Holds(name) {
			continue
		}
		config := topicConfigOf(table.Topics[name])
		if config.WriteQueues > config.ReadQueues {
			findings = append(findings, Finding{Kind: QueueUnreadable, Serious: true, Broker: b.Name, Detail: fmt.Sprintf(
				"topic %s has %d write queues but %d read queues on broker %s, so no group reads the rest and no lag counts them; resize it",
				a.ns.Unwrap(name), config.WriteQueues, config.ReadQueues, b.Name)})
		}
		if config.isPinned() {
			found, err := a.diagnosePinned(ctx, b, name, config.WriteQueues)
			if findings = append(findings, found...); err != nil {
				return findings, err
			}
		}
	}
	return findings, nil
}

func (a *Admin) diagnosePinned(ctx context.Context, b Broker, wireTopic string, writeQueues int) ([]Finding, error) {
	route, err := queryNameServer[protocol.Route](ctx, a, protocol.ReqRoute, &protocol.RouteRequest{Topic: wireTopic})
	if hasCode(err, protocol.TopicNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, pinned := parsePinnedList(route.OrderConfig), 0
	if i := list.index(b.Name); i >= 0 {
		pinned = list[i].queues
	}
	if pinned == writeQueues {
		return nil, nil
	}
	return []Finding{{Kind: QueuesNotPinned, Broker: b.Name, Detail: fmt.Sprintf(
		"the ordered topic %s has %d write queues on broker %s, and its route pins %d; set orderMessageEnable=true on the NameServers and resize the topic to its size",
		a.ns.Unwrap(wireTopic), writeQueues, b.Name, pinned)}}, nil
}
