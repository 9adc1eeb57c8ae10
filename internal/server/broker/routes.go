package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// handler serves a request on the event loop. Either it returns an error, which becomes the reply, or it sees to
// the reply itself.
type handler func(s *session, req *listener.Request) error

type route struct {
	serve      handler
	leaderOnly bool
}

// routes lists every request that the broker answers. docs/requests.md must agree.
func (b *Broker) routes() map[int32]route {
	const anyReplica, leader = false, true
	large := fewAtOnce(maxLargeReplies)
	routes := map[int32]route{
		protocol.ReqSend:        {b.send, leader},
		protocol.ReqSendV2:      {b.send, leader},
		protocol.ReqSendBatch:   {b.send, leader},
		protocol.ReqSendReply:   {b.sendReply, leader},
		protocol.ReqSendReplyV2: {b.sendReply, leader},

		protocol.ReqHeartbeat:        {b.heartbeat, anyReplica},
		protocol.ReqUnregisterClient: {b.unregisterClient, anyReplica},
		protocol.ReqGroupMembers:     {b.onLoop(withHeader(b.groupMembers)), anyReplica},
		protocol.ReqCheckFilter:      {b.onLoop(withBody(b.checkFilter)), anyReplica},
		protocol.ReqLockQueues:       {b.onLoop(withBody(b.lockQueues)), leader},
		protocol.ReqUnlockQueues:     {b.onLoop(withBody(b.unlockQueues)), leader},

		protocol.ReqPull:              {b.pull, anyReplica},
		protocol.ReqLitePull:          {b.pull, anyReplica},
		protocol.ReqSendBack:          {b.sendBack, leader},
		protocol.ReqCommitOffset:      {b.commitOffset, leader},
		protocol.ReqQueryOffset:       {b.onLoop(withHeader(b.queryOffset)), anyReplica},
		protocol.ReqMinOffset:         {b.onLoop(withHeader(b.minOffset)), anyReplica},
		protocol.ReqMaxOffset:         {b.onLoop(withHeader(b.maxOffset)), anyReplica},
		protocol.ReqOffsetAtTime:      {offLoop(withHeader(b.offsetAtTime)), anyReplica},
		protocol.ReqEarliestStoreTime: {offLoop(withHeader(b.earliestStoreTime)), anyReplica},

		protocol.ReqCreateTopic:        {offLoop(withHeader(b.updateTopic)), leader},
		protocol.ReqDeleteTopic:        {offLoop(withHeader(b.deleteTopic)), leader},
		protocol.ReqTopicConfig:        {b.onLoop(withHeader(b.topicConfig)), anyReplica},
		protocol.ReqAllTopicConfigs:    {offLoop(large(b.allTopicConfigs)), anyReplica},
		protocol.ReqBrokerSystemTopics: {b.onLoop(b.systemTopics), anyReplica},
		protocol.ReqTopicOffsets:       {offLoop(withHeader(b.topicOffsets)), anyReplica},
		protocol.ReqTopicUsage:         {offLoop(b.topicUsage), anyReplica},

		protocol.ReqCreateGroup:     {offLoop(b.updateGroup), leader},
		protocol.ReqDeleteGroup:     {offLoop(withHeader(b.deleteGroup)), leader},
		protocol.ReqGroupConfig:     {b.onLoop(withHeader(b.groupConfig)), anyReplica},
		protocol.ReqAllGroupConfigs: {offLoop(large(b.allGroupConfigs)), anyReplica},
		protocol.ReqGroupProgress:   {offLoop(withHeader(b.groupProgress)), anyReplica},
		protocol.ReqTimeSpan:        {offLoop(withHeader(b.timeSpans)), anyReplica},
		protocol.ReqGroupsOfTopic:   {offLoop(withHeader(b.groupsOfTopic)), anyReplica},
		protocol.ReqTopicsOfGroup:   {b.onLoop(withHeader(b.topicsOfGroup)), anyReplica},
		protocol.ReqResetOffsets:    {offLoop(withHeader(b.resetOffsets)), leader},

		protocol.ReqConsumerConnections: {b.onLoop(withHeader(b.consumerConnections)), anyReplica},
		protocol.ReqProducerConnections: {b.onLoop(withHeader(b.producerConnections)), anyReplica},
		protocol.ReqAllProducers:        {offLoop(large(b.allProducers)), anyReplica},
		protocol.ReqRunningInfo:         {offLoop(withHeader(b.runningInfo)), anyReplica},
		protocol.ReqConsumeDirectly:     {offLoop(withHeader(b.consumeDirectly)), anyReplica},
		protocol.ReqClientOffsets:       {offLoop(withHeader(b.clientOffsets)), anyReplica},

		protocol.ReqQueryByKey:         {offLoop(large(withHeader(b.queryByKey))), anyReplica},
		protocol.ReqViewMessage:        {offLoop(large(withHeader(b.viewMessage))), anyReplica},
		protocol.ReqBrokerRuntime:      {offLoop(b.runtimeFigures), anyReplica},
		protocol.ReqStatistics:         {b.onLoop(withHeader(b.statistics)), anyReplica},
		protocol.ReqBrokerConfig:       {b.onLoop(b.showConfig), anyReplica},
		protocol.ReqUpdateBrokerConfig: {offLoop(b.updateConfig), anyReplica},
	}
	b.features.routes(func(code int32, serve handler) { routes[code] = route{serve, leader} })
	return routes
}

// answerer serves a request that has its answer by the time it returns.
type answerer func(ctx context.Context, req *listener.Request) (*remoting.Command, error)

func (answer answerer) reply(ctx context.Context, req *listener.Request) {
	if response, err := answer(ctx, req); err != nil {
		fail(req.Responder, err)
	} else {
		req.Reply(response)
	}
}

// onLoop is for an answerer that only reads a little memory.
func (b *Broker) onLoop(answer answerer) handler {
	return func(_ *session, req *listener.Request) error {
		answer.reply(b.ctx, req)
		return nil
	}
}

// offLoop is for an answerer that may wait.
func offLoop(answer answerer) handler {
	return func(_ *session, req *listener.Request) error {
		req.Go(answer.reply)
		return nil
	}
}

// maxLargeReplies bounds the replies being built that may take megabytes for a request of a few bytes.
const maxLargeReplies = 16

// fewAtOnce makes the answerers that it wraps wait for one of limit turns.
func fewAtOnce(limit int) func(answerer) answerer {
	turns := make(chan struct{}, limit)
	return func(answer answerer) answerer {
		return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
				return answer(ctx, req)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
}

func withHeader[H any, P interface {
	*H
	protocol.Header
}](answer func(context.Context, P) (*remoting.Command, error)) answerer {
	return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
		header := P(new(H))
		if err := protocol.DecodeHeader(&req.Command, header); err != nil {
			return nil, invalid(err)
		}
		return answer(ctx, header)
	}
}

func withBody[B any](answer func(context.Context, *B) (*remoting.Command, error)) answerer {
	return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
		body := new(B)
		if err := protocol.DecodeBody(req.Body, body); err != nil {
			return nil, invalid(err)
		}
		return answer(ctx, body)
	}
}
