package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// route says how one request code is served, and to whom.
type route struct {
	serve handler
	// need is the right that an account must have, unless it is an admin.
	need     acl.Need
	servedBy servedBy
}

// servedBy says which replicas of a group serve a request. A lone broker serves all.
type servedBy int

const (
	leader servedBy = iota
	// anyMember is a replica that has joined its group and has all its data.
	anyMember
	anyState
)

// routes lists every request that the broker answers. docs/requests.md must agree.
func (s *services) routes() map[int32]route {
	large := fewAtOnce(maxLargeReplies)
	return map[int32]route{
		protocol.ReqSend:           {s.send.send, acl.Send, leader},
		protocol.ReqSendV2:         {s.send.send, acl.Send, leader},
		protocol.ReqSendBatch:      {s.send.send, acl.Send, leader},
		protocol.ReqSendReply:      {s.send.sendReply, acl.Reply, leader},
		protocol.ReqSendReplyV2:    {s.send.sendReply, acl.Reply, leader},
		protocol.ReqSendBack:       {decoded(s.send.sendBack), acl.SendBack, leader},
		protocol.ReqRecall:         {offLoop(withHeader(s.timers.recall)), acl.Recall, leader},
		protocol.ReqEndTransaction: {decoded(s.transactions.endTransaction), acl.ByMessage, leader},

		protocol.ReqHeartbeat:        {s.groups.heartbeat, acl.Join, anyMember},
		protocol.ReqUnregisterClient: {decoded(s.groups.unregisterClient), acl.Leave, anyMember},
		protocol.ReqGroupMembers:     {onLoop(withHeader(s.groups.groupMembers)), acl.SubGroup[protocol.GroupRequest], anyMember},
		protocol.ReqLockQueues:       {s.groups.lockQueues, acl.Lock, leader},
		protocol.ReqUnlockQueues:     {s.groups.unlockQueues, acl.Lock, leader},
		protocol.ReqCheckFilter:      {onLoop(withBody(s.filters.check)), acl.ConsumeByBody[protocol.CheckFilter], anyMember},

		protocol.ReqPull:         {decoded(s.pull.pull), acl.Fetch[protocol.PullRequest], anyMember},
		protocol.ReqLitePull:     {decoded(s.pull.pull), acl.Fetch[protocol.PullRequest], anyMember},
		protocol.ReqCommitOffset: {decoded(s.offsets.commitOffset), acl.Consume[protocol.CommitOffsetRequest], leader},
		protocol.ReqQueryOffset:  {onLoop(withHeader(s.offsets.queryOffset)), acl.Consume[protocol.QueryOffsetRequest], anyMember},

		protocol.ReqPop:             {s.pop.pop, acl.Fetch[protocol.PopRequest], leader},
		protocol.ReqAck:             {decoded(s.pop.ack), acl.Consume[protocol.AckRequest], leader},
		protocol.ReqBatchAck:        {s.pop.batchAck, acl.AckAll, leader},
		protocol.ReqChangeInvisible: {decoded(s.pop.changeInvisible), acl.Consume[protocol.ChangeInvisibleRequest], leader},
		protocol.ReqQueryAssignment: {offLoop(withBody(s.pop.assignment)), acl.ConsumeByBody[protocol.QueryAssignment], leader},
		protocol.ReqSetRequestMode:  {offLoop(withBody(s.pop.setRequestMode)), acl.Admin, leader},

		protocol.ReqMinOffset:         {onLoop(withHeader(s.queries.minOffset)), acl.UseTopic, anyMember},
		protocol.ReqMaxOffset:         {onLoop(withHeader(s.queries.maxOffset)), acl.UseTopic, anyMember},
		protocol.ReqOffsetAtTime:      {offLoop(withHeader(s.queries.offsetAtTime)), acl.UseTopic, anyMember},
		protocol.ReqEarliestStoreTime: {offLoop(withHeader(s.queries.earliestStoreTime)), acl.UseTopic, anyMember},
		protocol.ReqQueryByKey:        {lookUp(large, s.queries.queryByKey), acl.SubTopic, anyMember},
		protocol.ReqViewMessage:       {lookUp(large, s.queries.viewMessage), acl.ByMessage, anyMember},

		protocol.ReqGroupProgress: {offLoop(withHeader(s.progress.groupProgress)), acl.SubGroup[protocol.GroupProgressRequest], anyMember},
		protocol.ReqAllProgress:   {offLoop(large(withHeader(s.progress.allProgress))), acl.Admin, anyMember},
		protocol.ReqTimeSpan:      {offLoop(withHeader(s.progress.timeSpans)), acl.Consume[protocol.TopicGroupRequest], anyMember},
		protocol.ReqGroupsOfTopic: {offLoop(withHeader(s.progress.groupsOfTopic)), acl.SubTopic, anyMember},
		protocol.ReqTopicsOfGroup: {onLoop(withHeader(s.progress.topicsOfGroup)), acl.SubGroup[protocol.GroupNameRequest], anyMember},

		protocol.ReqCreateTopic:        {offLoop(withHeader(s.topicAdmin.updateTopic)), acl.Admin, leader},
		protocol.ReqCreateTopics:       {offLoop(withBody(s.topicAdmin.updateTopics)), acl.Admin, leader},
		protocol.ReqDeleteTopic:        {offLoop(withHeader(s.topicAdmin.deleteTopic)), acl.Admin, leader},
		protocol.ReqTopicConfig:        {onLoop(withHeader(s.topicAdmin.topicConfig)), acl.UseTopic, anyMember},
		protocol.ReqAllTopicConfigs:    {offLoop(large(s.topicAdmin.allTopicConfigs)), acl.Admin, anyMember},
		protocol.ReqBrokerSystemTopics: {onLoop(s.topicAdmin.systemTopics), acl.Admin, anyMember},
		protocol.ReqTopicOffsets:       {offLoop(withHeader(s.topicAdmin.topicOffsets)), acl.UseTopic, anyMember},
		protocol.ReqTopicUsage:         {offLoop(s.topicAdmin.topicUsage), acl.Admin, anyMember},

		protocol.ReqCreateGroup:     {offLoop(s.groupAdmin.updateGroup), acl.Admin, leader},
		protocol.ReqCreateGroups:    {offLoop(withBody(s.groupAdmin.updateGroups)), acl.Admin, leader},
		protocol.ReqDeleteGroup:     {offLoop(withHeader(s.groupAdmin.deleteGroup)), acl.Admin, leader},
		protocol.ReqGroupConfig:     {onLoop(withHeader(s.groupAdmin.groupConfig)), acl.SubGroup[protocol.GroupNameRequest], anyMember},
		protocol.ReqAllGroupConfigs: {offLoop(large(s.groupAdmin.allGroupConfigs)), acl.Admin, anyMember},
		protocol.ReqResetOffsets:    {offLoop(withHeader(s.groupAdmin.resetOffsets)), acl.Admin, leader},

		protocol.ReqConsumerConnections: {onLoop(withHeader(s.clientAdmin.consumerConnections)), acl.SubGroup[protocol.GroupRequest], anyMember},
		protocol.ReqProducerConnections: {onLoop(withHeader(s.clientAdmin.producerConnections)), acl.Admin, anyMember},
		protocol.ReqAllProducers:        {offLoop(large(s.clientAdmin.allProducers)), acl.Admin, anyMember},
		protocol.ReqRunningInfo:         {offLoop(withHeader(s.clientAdmin.runningInfo)), acl.Admin, anyMember},
		protocol.ReqConsumeDirectly:     {offLoop(withHeader(s.clientAdmin.consumeDirectly)), acl.Admin, anyMember},
		protocol.ReqClientOffsets:       {offLoop(withHeader(s.clientAdmin.clientOffsets)), acl.Consume[protocol.TopicGroupRequest], anyMember},

		protocol.ReqQueueIndex:   {offLoop(large(withHeader(s.storeAdmin.queueIndex))), acl.Admin, anyMember},
		protocol.ReqCleanIndexes: {offLoop(s.storeAdmin.cleanNow), acl.Admin, anyMember},
		protocol.ReqCleanTopics:  {offLoop(s.storeAdmin.cleanNow), acl.Admin, anyMember},
		protocol.ReqCleanLog:     {offLoop(s.storeAdmin.cleanNow), acl.Admin, anyMember},

		protocol.ReqReplicationStatus:  {offLoop(s.monitor.replicationStatus), acl.Admin, anyState},
		protocol.ReqBrokerRuntime:      {offLoop(s.monitor.runtimeFigures), acl.Admin, anyState},
		protocol.ReqStatistics:         {onLoop(withHeader(s.monitor.statistics)), acl.Admin, anyMember},
		protocol.ReqBrokerConfig:       {onLoop(s.configAdmin.showConfig), acl.Admin, anyState},
		protocol.ReqUpdateBrokerConfig: {offLoop(s.configAdmin.updateConfig), acl.Admin, anyMember},
	}
}
