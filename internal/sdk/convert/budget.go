package convert

import (
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/compress"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const (
	// DefaultBudget affords a whole pop of the largest messages that brokers take by default.
	DefaultBudget = protocol.MaxPopMessages * protocol.DefaultMaxBodySize
	// deliveryCost is about the size of a Delivery, which a few bytes of a batch can call for.
	deliveryCost = 512
	// maxInnerMessages is more than fit in a batch of the default size limit, with their ids.
	maxInnerMessages = 1 << 16
)

// ErrOverBudget means that a record and those behind it were left alone. Nothing is wrong with them.
var ErrOverBudget = errors.New("the messages of one response take too much memory once decompressed")

// Budget bounds the memory that decoding adds to one response, which compression can multiply a thousandfold.
// The first record is always afforded, so that a reader who asks again for the rest gets on.
type Budget struct {
	left  int
	begun bool
}

func NewBudget(bytes int) Budget { return Budget{left: bytes} }

func (b *Budget) spend(bytes int) error {
	if b.left -= bytes; b.left < 0 && b.begun {
		return ErrOverBudget
	}
	return nil
}

// Inflate decompresses a body that came by itself, and not in a record.
func (b *Budget) Inflate(codec compress.Codec, body []byte) ([]byte, error) {
	defer func() { b.begun = true }()
	return b.inflate(codec, body)
}

func (b *Budget) inflate(codec compress.Codec, body []byte) ([]byte, error) {
	limit := compress.MaxInflated
	if b.begun {
		limit = max(min(limit, b.left), 0)
	}
	inflated, err := compress.Inflate(codec, body, limit)
	cost := len(inflated)
	if err != nil {
		cost = limit // It may have got that far, and time must be bounded too.
	}
	if errors.Is(err, compress.ErrTooLarge) {
		cost++
	}
	if over := b.spend(cost); over != nil {
		return nil, over
	}
	return inflated, err
}
