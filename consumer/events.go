package consumer

import (
	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/status"
)

// The events of consumers. They reach [WithEventHandler], the client's hooks and the log.
const (
	// EventAssigned: this member's share of Topic changed, to Count queues.
	EventAssigned rocketmq.EventKind = status.EventAssigned
	// EventTopicMissing: Topic has no route. The consumer waits for it.
	EventTopicMissing rocketmq.EventKind = status.EventTopicMissing
	// EventRebalanceFailed: the share of Topic could not be worked out.
	// The member keeps its queues and tries again.
	EventRebalanceFailed rocketmq.EventKind = status.EventRebalanceFailed
	// EventSubscriptionConflict: another member of the group subscribes
	// differently, which loses messages. Err is a [*Conflict].
	EventSubscriptionConflict rocketmq.EventKind = status.EventSubscriptionConflict
	// EventSkipped: the group had no offset in Topic, and [WithStart] passed over Count stored messages.
	EventSkipped rocketmq.EventKind = status.EventSkipped
	// EventStartUncertain: a 4.9 broker, or a replica, cannot say whether the
	// group has read Queue before, so it is read from its beginning.
	EventStartUncertain rocketmq.EventKind = status.EventStartUncertain

	// EventStalled: Queue has been held up for [WithStallThreshold]. Detail says why.
	EventStalled rocketmq.EventKind = status.EventStalled
	// EventResumed: a stalled Queue moves again.
	EventResumed rocketmq.EventKind = status.EventResumed
	// EventPullFailed: Queue could not be read. It is raised once per outage.
	EventPullFailed rocketmq.EventKind = status.EventPullFailed
	// EventCommitFailed: the offset store refused the offset of Queue.
	EventCommitFailed rocketmq.EventKind = status.EventCommitFailed
	// EventLockLost: the lock on an ordered Queue could not be renewed.
	EventLockLost rocketmq.EventKind = status.EventLockLost
	// EventExpired: Count messages of Queue, from Offset on, were deleted before they were read.
	EventExpired rocketmq.EventKind = status.EventExpired
	// EventOffsetMoved: Queue goes on from Offset, because an operator reset
	// it, another member got further or the broker has lost the end of the queue.
	// Count is how many offsets that passes over.
	EventOffsetMoved rocketmq.EventKind = status.EventOffsetMoved
	// EventUndecodable: the record at Offset of Queue cannot be decoded.
	EventUndecodable rocketmq.EventKind = status.EventUndecodable

	// EventHandlerFailed: a handler call on Count messages returned Err.
	EventHandlerFailed rocketmq.EventKind = status.EventHandlerFailed
	// EventHandlerPanicked: a handler panicked. Err is a [*PanicError], and Detail has the stack.
	EventHandlerPanicked rocketmq.EventKind = status.EventHandlerPanicked
	// EventHandlerTimedOut: a handler call failed by outlasting [WithHandlerTimeout].
	EventHandlerTimedOut rocketmq.EventKind = status.EventHandlerTimedOut
	// EventHandBackFailed: the broker did not take a failed message for its
	// retry or dead-letter queue. The message stays unfinished.
	EventHandBackFailed rocketmq.EventKind = status.EventHandBackFailed
	// EventDeadLettered: a message went to the group's dead-letter queue.
	EventDeadLettered rocketmq.EventKind = status.EventDeadLettered
	// EventDropped: a broadcasting consumer gave up on a message.
	EventDropped rocketmq.EventKind = status.EventDropped
)
