package transport

// Feature is something that not every protocol has.
type Feature int

const (
	// ReadingByOffset is [Group.Queues], and with it pulls, broadcasting and a choice of start.
	// Without it a group is only its [Leases], and the questions of [Members] have no answer.
	ReadingByOffset Feature = iota
	// WithdrawnPops means that closing a [Receiver] ends its parked pops on the broker too.
	WithdrawnPops
	// ChosenQueues means that a send goes to the queue that its [SendTarget] names.
	ChosenQueues
	// Batches means that an [Outgoing] can be Batchable.
	Batches
	Compression
	ProducerGroups
	IdempotencyTokens
)

type Features interface {
	// Lacks returns nil if the protocol has the feature. The error matches rocketmq.ErrUnsupported and says what to use.
	Lacks(Feature) error
}
