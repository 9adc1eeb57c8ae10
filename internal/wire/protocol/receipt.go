package protocol

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// PopSource says which topic a popped message was read from.
type PopSource int32

const (
	PopOriginal PopSource = 0
	PopRetryV1  PopSource = 1 // %RETRY%<group>_<topic>
	PopRetryV2  PopSource = 2 // %RETRY%<group>+<topic>
)

// OrderedReviveQueue in a receipt marks an ordered pop.
const OrderedReviveQueue int32 = 999

// Topic returns the topic that holds the message, which acks must name.
func (s PopSource) Topic(group, topic string) string {
	switch s {
	case PopRetryV1:
		return RetryPrefix + group + "_" + topic
	case PopRetryV2:
		return RetryPrefix + group + "+" + topic
	}
	return topic
}

// PopSourceOf is the reverse of PopSource.Topic.
func PopSourceOf(storedTopic string) PopSource {
	switch {
	case !IsRetryTopic(storedTopic):
		return PopOriginal
	case strings.Contains(storedTopic, "+"):
		return PopRetryV2
	}
	return PopRetryV1
}

// Receipt identifies one delivery of a popped message. As text it is its fields in order, separated by spaces.
type Receipt struct {
	StartOffset     int64
	PopTime         int64
	InvisibleMillis int64
	ReviveQueue     int32
	Source          PopSource
	BrokerName      string
	QueueID         int32
	Offset          int64
}

func (r Receipt) String() string {
	return fmt.Sprintf("%d %d %d %d %d %s %d %d",
		r.StartOffset, r.PopTime, r.InvisibleMillis, r.ReviveQueue, r.Source, r.BrokerName, r.QueueID, r.Offset)
}

// ParseReceipt also takes the seven-part form that Apache's broker builds, in which Offset is StartOffset.
func ParseReceipt(text string) (Receipt, error) {
	parts := strings.SplitN(text, " ", 9) // Apache's proxy adds fields of its own.
	if len(parts) == 7 {
		parts = append(parts, parts[0])
	}
	if len(parts) < 8 {
		return Receipt{}, fmt.Errorf("pop receipt %.200q: want 8 parts", text)
	}
	var p numberParser
	r := Receipt{
		StartOffset: p.int64(parts[0]), PopTime: p.int64(parts[1]), InvisibleMillis: p.int64(parts[2]), ReviveQueue: p.int32(parts[3]),
		Source: p.source(parts[4]), BrokerName: parts[5], QueueID: p.int32(parts[6]), Offset: p.int64(parts[7]),
	}
	if p.failed {
		return Receipt{}, fmt.Errorf("pop receipt %.200q: a part is not a number in range", text)
	}
	return r, nil
}

// Renewed returns the receipt that replaces r after its invisible time was changed.
func (r Receipt) Renewed(response *ChangeInvisibleResponse) Receipt {
	r.StartOffset, r.PopTime, r.InvisibleMillis, r.ReviveQueue = r.Offset, response.PopTime, response.InvisibleMillis, response.ReviveQueue
	return r
}

// numberParser notes whether any of several numbers failed to parse.
type numberParser struct{ failed bool }

func (p *numberParser) parse(text string, bits int) int64 {
	n, err := strconv.ParseInt(text, 10, bits)
	p.failed = p.failed || err != nil
	return n
}

func (p *numberParser) int64(text string) int64 { return p.parse(text, 64) }
func (p *numberParser) int32(text string) int32 { return int32(p.parse(text, 32)) }

func (p *numberParser) source(text string) PopSource {
	s := PopSource(p.int32(text))
	p.failed = p.failed || s < PopOriginal || s > PopRetryV2
	return s
}

// BatchAck is the body of ReqBatchAck.
type BatchAck struct {
	BrokerName string   `json:"brokerName"`
	Acks       []AckSet `json:"acks"`
}

// AckSet acknowledges messages that one pop read from one queue.
type AckSet struct {
	Group           string `json:"c"`
	Topic           string `json:"t"` // the original topic, whatever the source
	Source          Scalar `json:"r"` // a PopSource in decimal
	StartOffset     int64  `json:"so"`
	QueueID         int32  `json:"q"`
	ReviveQueue     int32  `json:"rq"`
	PopTime         int64  `json:"pt"`
	InvisibleMillis int64  `json:"it"`
	Bits            []byte `json:"b"` // bit i, low bit first, stands for StartOffset + i
}

// MaxAckSpan is how far past its start offset an AckSet can reach.
const MaxAckSpan = 1 << 16

// NewAckSet returns an empty set for the messages that were popped together with r's.
func NewAckSet(group, topic string, r Receipt) AckSet {
	return AckSet{
		Group: group, Topic: topic, Source: Scalar(strconv.Itoa(int(r.Source))), StartOffset: r.StartOffset,
		QueueID: r.QueueID, ReviveQueue: r.ReviveQueue, PopTime: r.PopTime, InvisibleMillis: r.InvisibleMillis,
	}
}

// Add includes an offset and reports whether the set can reach it.
func (a *AckSet) Add(offset int64) bool {
	bit := offset - a.StartOffset
	if bit < 0 || bit >= MaxAckSpan {
		return false
	}
	for int64(len(a.Bits)) <= bit/8 {
		a.Bits = append(a.Bits, 0)
	}
	a.Bits[bit/8] |= 1 << (bit % 8)
	return true
}

// Receipts yields a receipt, without a broker name, for each message in the set; none if the source is invalid.
func (a *AckSet) Receipts() iter.Seq[Receipt] {
	return func(yield func(Receipt) bool) {
		var p numberParser
		r := Receipt{
			StartOffset: a.StartOffset, PopTime: a.PopTime, InvisibleMillis: a.InvisibleMillis,
			ReviveQueue: a.ReviveQueue, Source: p.source(string(a.Source)), QueueID: a.QueueID,
		}
		for bit := range min(len(a.Bits)*8, MaxAckSpan) {
			r.Offset = a.StartOffset + int64(bit)
			if p.failed || a.Bits[bit/8]&(1<<(bit%8)) != 0 && !yield(r) {
				return
			}
		}
	}
}
