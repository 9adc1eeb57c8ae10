// Package consumer reads messages from RocketMQ, at least once.
//
// Most programs want a [PushConsumer], which shares a topic's queues with the
// other members of its group and calls a [Handler] for each message:
//
//	push, err := consumer.NewPush(client, "billing")
//	err = push.Subscribe("orders", rocketmq.Tags("paid"), func(ctx context.Context, d *rocketmq.Delivery) error {
//		return charge(ctx, d.Body) // nil acknowledges; an error or a panic retries
//	})
//	err = push.Run(ctx) // until ctx ends; then it drains and commits
//
// A [PopConsumer] lets the broker hand out single messages, so a group can have
// more members than queues. A [Poller] returns messages to a loop of your own,
// and a [PullConsumer] reads by queue and offset without joining the group.
//
// # Offsets
//
// A group's offset in a queue is the next message to read. It never passes a
// message that is neither handled nor with the broker for a retry, so a crash
// repeats work and loses none. Handlers should therefore be idempotent.
// [WithStart] applies only to a topic that the group has never read.
//
// # Options
//
// An option's type says which consumers it fits, so one that does not fit does
// not compile. Constructors check the values and do no I/O.
//
// # When nothing moves
//
// A consumer does not give up on a missing topic or an unreachable broker. Its
// [Status] says, per queue, what it is waiting for, and it raises events such
// as [EventStalled], which are logged and passed to [WithEventHandler].
package consumer
