package peer

// The types here travel as JSON lines. java/common/Wire.java mirrors them by field name.

// Command is one line to a driver. Op says which of the other fields apply.
type Command struct {
	ID     int64
	Op     string
	Client int64 // the ID of the command that created the producer or consumer

	Connection *Connection     `json:",omitempty"`
	Args       []string        `json:",omitempty"`
	Producer   *ProducerConfig `json:",omitempty"`
	Consumer   *ConsumerConfig `json:",omitempty"`
	Send       *Send           `json:",omitempty"`
	Allocation *Allocation     `json:",omitempty"`
	Queue      *Queue          `json:",omitempty"`
	Offset     int64
}

// Report is one line from a driver: the answer to command ID, or else an Event of a Client.
type Report struct {
	ID     int64
	Error  string
	Client int64
	Event  string

	Text     string    `json:",omitempty"`
	Receipts []Receipt `json:",omitempty"`
	Delivery *Delivery `json:",omitempty"`
	Queues   []Queue   `json:",omitempty"`
	Shares   [][]Queue `json:",omitempty"`
}

// Events that a client reports.
const (
	Delivered = "delivered" // a listener got Delivery, or a transaction check asked about it
	Assigned  = "assigned"  // the allocator gave the consumer Queues of its topic
)

// Connection says how to reach a cluster.
type Connection struct {
	NameServer           string // required: without it the clients call an outside URL
	Namespace            string
	AccessKey, SecretKey string
	// Java verifies with the peer's certificates. rocketmq-client-go never verifies, and all its clients
	// in one peer must agree on this field.
	TLS bool
}

// Queue is a message queue.
type Queue struct {
	Topic, Broker string
	ID            int
}

// Message is a message to send.
type Message struct {
	Topic, Tag string
	Keys       []string
	Properties map[string]string // set as they are, so system properties work too
	Body       []byte
	DelayLevel int
	DeliverAt  int64 // Unix milliseconds
}

// Delivery is a received message. Its Properties include the system's.
type Delivery struct {
	Message
	ID      string
	Queue   Queue
	Offset  int64
	Retries int
	Failed  bool // the listener asked for a retry
}

// Receipt is the result of a send.
type Receipt struct {
	ID, OffsetID string
	Queue        Queue
	Offset       int64
	RecallHandle string
}

// Outcome is the state of a local transaction.
type Outcome string

// The outcomes of a local transaction.
const (
	Commit   Outcome = "commit"
	Rollback Outcome = "rollback"
	Unknown  Outcome = "unknown"
)

// ProducerConfig describes a producer.
type ProducerConfig struct {
	Connection
	Group       string
	Compression string // ZLIB (the default), LZ4 or ZSTD; rocketmq-client-go has only the first
	Trace       bool
	Check       Outcome // the answer to check-backs; setting it makes the producer transactional
}

// Mode is a way to send.
type Mode string

// The ways to send. Each makes one call for every message, in order, except Batch.
const (
	Sync          Mode = "sync"
	Async         Mode = "async"
	Oneway        Mode = "oneway"
	Batch         Mode = "batch"
	ByKey         Mode = "byKey" // through the client's hash selector, with the first of Keys
	ToQueue       Mode = "toQueue"
	InTransaction Mode = "transaction"
)

// Send is a set of messages and how to send them.
type Send struct {
	Mode     Mode
	Messages []Message
	Queue    *Queue  `json:",omitempty"` // for ToQueue
	Local    Outcome // for InTransaction
}

// Kind is a kind of consumer.
type Kind string

// The kinds of consumer.
const (
	Push   Kind = "push"
	Pop    Kind = "pop"    // Java 5 only, once mqadmin setConsumeMode has chosen POP for the group
	Poll   Kind = "poll"   // Java's lite pull consumer; Poll and ACK in rocketmq-client-go
	Manual Kind = "manual" // reads every queue from offset 0 by hand, and commits
)

// ConsumerConfig describes a consumer of one topic. Unless told otherwise it starts at the first message.
type ConsumerConfig struct {
	Connection
	Kind         Kind // default Push
	Group, Topic string
	Tags, SQL    string // at most one; neither means every message

	Ordered, Broadcast bool
	FromLast           bool
	Trace              bool

	Failures   int  // the listener fails each message until it has been retried this often
	MaxRetries int  // 0 keeps the client's default
	Reply      bool // answer each request with "re: " and its body
}

// Allocation asks what one of Java's strategies gives each member. Rooms are the text before "@"
// in a broker's name or a member's id.
type Allocation struct {
	Strategy string // average, circle, hash, room or nearby (over average)
	Points   int    // for hash
	Rooms    []string
	Members  []string
	Queues   []Queue
}
