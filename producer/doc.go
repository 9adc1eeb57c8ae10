// Package producer sends messages.
//
// [New] returns a [DefaultProducer], which sends one message at a time, in the
// background, in batches or without an answer. [NewTransactional] ties a
// message to a local transaction. Both are safe for concurrent use, and
// concurrent sends share writes to the socket, so use one from many goroutines.
//
// # Outcomes
//
// A send ends in one of four ways:
//
//   - nil: the message is stored.
//   - [rocketmq.ErrNotDurable]: it is stored, and the result is valid, but the
//     broker could not flush or replicate it in time.
//   - [rocketmq.ErrOutcomeUnknown]: it may be stored.
//   - any other error: it is surely not stored.
//
// An attempt with an unknown outcome is retried, so even a success can leave
// two copies. Both have the same id. See [WithIdempotence].
//
// # Order
//
// Messages with one [rocketmq.Message.ShardingKey] go to one queue, one at a
// time, in the order of the calls. No other order is promised. While that queue
// takes no sends they fail with [rocketmq.ErrQueueUnavailable] rather than move.
package producer
