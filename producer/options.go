package producer

import (
	"errors"
	"fmt"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/internal/sdk/transport"
)

// Option changes how [New] or [NewTransactional] sets up a producer.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

type settings struct {
	group                   string
	retries                 int
	timeout, attemptTimeout time.Duration
	maxBodySize             int
	compression             Compression
	compressFrom            int
	asyncCount, asyncBytes  int
	selector                Selector
	keyHash                 KeyHash
	faultTolerant           bool
	autoBatch               bool
	idempotent              bool
	needs                   []need
	noChoice                error // why a send cannot name its queue, if it cannot
}

// need is an option that was given, and the feature without which it cannot apply.
type need struct {
	option  string
	feature transport.Feature
}

func needing(feature transport.Feature, name string, set func(*settings)) Option {
	return option(func(s *settings) {
		s.needs = append(s.needs, need{name, feature})
		set(s)
	})
}

// fitTo refuses the options that a transport cannot honour, and turns off the defaults that it cannot.
func (s *settings) fitTo(t transport.Features) error {
	for _, n := range s.needs {
		if err := t.Lacks(n.feature); err != nil {
			return fmt.Errorf("%s: %w", n.option, err)
		}
	}
	s.noChoice = t.Lacks(transport.ChosenQueues)
	if t.Lacks(transport.Compression) != nil {
		s.compression = NoCompression
	}
	return nil
}

const (
	defaultGroup = "DEFAULT_PRODUCER"
	// largestBodySize leaves room for the header in the largest request that brokers read.
	largestBodySize = 16<<20 - 128<<10
)

func newSettings(options []Option) (settings, error) {
	s := settings{
		group:          defaultGroup,
		retries:        2,
		timeout:        10 * time.Second,
		attemptTimeout: 4 * time.Second,
		maxBodySize:    4 << 20,
		compression:    Zlib,
		compressFrom:   4 << 10,
		asyncCount:     4096,
		asyncBytes:     64 << 20,
		faultTolerant:  true,
	}
	for _, option := range options {
		if option == nil {
			return s, errNilOption
		}
		option.apply(&s)
	}
	var problem string
	switch {
	case s.retries < 0:
		problem = "WithRetries needs 0 or more"
	case s.timeout <= 0:
		problem = "WithTimeout needs a positive duration"
	case s.attemptTimeout <= 0:
		problem = "WithAttemptTimeout needs a positive duration"
	case s.maxBodySize <= 0 || s.maxBodySize > largestBodySize:
		problem = fmt.Sprintf("WithMaxBodySize needs 1 to %d bytes", largestBodySize)
	case s.compression < NoCompression || s.compression > Zstd || s.compressFrom < 0:
		problem = "WithCompression needs one of this package's codecs and a size of 0 or more"
	case s.asyncCount <= 0 || s.asyncBytes <= 0:
		problem = "WithAsyncBuffer needs positive limits"
	case s.keyHash != JavaHash && s.keyHash != ClientGoHash:
		problem = "WithKeyHash needs JavaHash or ClientGoHash"
	default:
		return s, nil
	}
	return s, errors.New("rocketmq: " + problem)
}

// WithGroup sets the producer group that brokers list the producer under. The
// default is "DEFAULT_PRODUCER". [NewTransactional] takes its group as an argument.
func WithGroup(group string) Option {
	return needing(transport.ProducerGroups, "WithGroup", func(s *settings) { s.group = group })
}

// WithRetries sets how many more attempts follow one that failed. The default is 2.
func WithRetries(retries int) Option { return option(func(s *settings) { s.retries = retries }) }

// WithTimeout bounds a send with all its attempts, or a recall; a context's
// deadline can shorten it. The default is 10 s.
func WithTimeout(timeout time.Duration) Option {
	return option(func(s *settings) { s.timeout = timeout })
}

// WithAttemptTimeout bounds the wait for one broker. While another broker
// could take the message, an attempt also gets at most half of the time that
// is left. The default is 4 s.
func WithAttemptTimeout(timeout time.Duration) Option {
	return option(func(s *settings) { s.attemptTimeout = timeout })
}

// WithMaxBodySize sets the largest body, before compression. It should equal
// the brokers' maxMessageSize. The default is 4 MiB.
func WithMaxBodySize(bytes int) Option { return option(func(s *settings) { s.maxBodySize = bytes }) }

// Compression is a codec for bodies. This module's consumers read all of them.
type Compression int

const (
	// NoCompression sends bodies as they are.
	NoCompression Compression = iota
	// Zlib is read by every RocketMQ client.
	Zlib
	// LZ4 is read by Java from 4.9.4 on. rocketmq-client-go delivers it still compressed.
	LZ4
	// Zstd is read by Java from 4.9.4 on. rocketmq-client-go delivers it still compressed.
	Zstd
)

// WithCompression compresses bodies of at least fromBytes, if that makes them
// smaller. Batches are never compressed. The default is [Zlib] from 4 KiB,
// and none over gRPC.
func WithCompression(codec Compression, fromBytes int) Option {
	set := func(s *settings) { s.compression, s.compressFrom = codec, fromBytes }
	if codec == NoCompression {
		return option(set)
	}
	return needing(transport.Compression, "WithCompression", set)
}

// WithAsyncBuffer bounds what [DefaultProducer.SendAsync] holds until the
// callbacks have returned. A message larger than the whole buffer goes alone.
// The default is 4,096 messages and 64 MiB.
func WithAsyncBuffer(messages, bytes int) Option {
	return option(func(s *settings) { s.asyncCount, s.asyncBytes = messages, bytes })
}

// WithSelector picks the queue of every message that names none with
// [ToQueue]. The default hashes a sharding key, and otherwise takes turns.
func WithSelector(selector Selector) Option {
	return needing(transport.ChosenQueues, "WithSelector", func(s *settings) { s.selector = selector })
}

// WithKeyHash sets how sharding keys map to queues. The default is [JavaHash].
func WithKeyHash(hash KeyHash) Option {
	return needing(transport.ChosenQueues, "WithKeyHash", func(s *settings) { s.keyHash = hash })
}

// WithoutFaultTolerance gives slow and failing brokers their turn like any
// other. By default, messages that can go anywhere avoid them for a few seconds.
func WithoutFaultTolerance() Option {
	return needing(transport.ChosenQueues, "WithoutFaultTolerance", func(s *settings) { s.faultTolerant = false })
}

// WithAutoBatching joins calls of Send for one topic into batch requests while
// earlier ones are in flight. A send waits only while one is, and for 5 ms at
// most. Each gets its own result. Messages with a sharding key, a priority, a
// delay, a chosen queue or a body to compress still go alone. A batch that a
// broker refuses as too large is sent again in parts. It is off by default.
// SendAsync needs no option to batch.
func WithAutoBatching() Option {
	return needing(transport.Batches, "WithAutoBatching", func(s *settings) { s.autoBatch = true })
}

// WithIdempotence gives each request a token that its retries share, which the
// bundled broker stores only once. A retry after an unknown outcome then stays
// with its broker. Apache's brokers ignore the token and can still store two
// copies. It is off by default.
func WithIdempotence() Option {
	return needing(transport.IdempotencyTokens, "WithIdempotence", func(s *settings) { s.idempotent = true })
}

// SendOption changes one send.
type SendOption interface{ applyToSend(*outgoing) }

// TransactionOption changes one transaction.
type TransactionOption interface{ applyToTransaction(*outgoing) }

var errNilOption = errors.New("rocketmq: an option is nil")

// QueueOption is the option that [ToQueue] returns.
type QueueOption interface {
	SendOption
	TransactionOption
}

type toQueue rocketmq.Queue

func (q toQueue) applyToSend(s *outgoing)        { s.queue, s.placement = rocketmq.Queue(q), fixedQueue }
func (q toQueue) applyToTransaction(s *outgoing) { q.applyToSend(s) }

// ToQueue sends to one of [DefaultProducer.Queues], retries included.
func ToQueue(queue rocketmq.Queue) QueueOption { return toQueue(queue) }

type checkAfter time.Duration

func (d checkAfter) applyToTransaction(s *outgoing) { s.Purpose.CheckAfter = time.Duration(d) }

// CheckAfter asks the broker not to check on the transaction for that long,
// in whole seconds. The default is the broker's transactionTimeOut.
func CheckAfter(delay time.Duration) TransactionOption { return checkAfter(delay) }
