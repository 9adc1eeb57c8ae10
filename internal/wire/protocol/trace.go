package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The body of a trace message is text: each record's fields with traceField between them, and traceEnd after.
const (
	traceField = "\x01"
	traceEnd   = "\x02"
	// traceAbsent stands for empty text, because Java's reader drops empty fields at the end of a record.
	traceAbsent = "null"
)

// TraceType is the first field of a trace record.
type TraceType string

const (
	TracePub            TraceType = "Pub"
	TraceSubBefore      TraceType = "SubBefore"
	TraceSubAfter       TraceType = "SubAfter"
	TraceEndTransaction TraceType = "EndTransaction"
	TraceRecall         TraceType = "Recall"
)

// Values of TraceRecord.MessageType. 5.x adds 4 for ordered messages, which 4.9 cannot read.
const (
	TraceNormalMessage = iota
	TraceHalfMessage
	TraceCommittedMessage
	TraceDelayedMessage
)

// Values of TraceRecord.Result.
const (
	TraceSucceeded = iota
	TraceTimedOut
	TraceThrew
	TraceReturnedNull
	TraceFailed
)

// Values of TraceRecord.State.
const (
	TraceCommit   = "COMMIT_MESSAGE"
	TraceRollback = "ROLLBACK_MESSAGE"
	TraceUnknown  = "UNKNOW"
)

// TraceRecord is one step in a message's life. Which fields count depends on Type; see layout.
type TraceRecord struct {
	Type TraceType
	// Time, in Unix milliseconds, is when a send or a handler began, but for SubAfter when the handler ended.
	Time                 int64
	Region, Group, Topic string
	// MessageID and OffsetID are comma-separated for a batch that Java sent.
	MessageID, OffsetID string
	Tag, Keys           string
	StoreHost           string
	ClientHost          string // only client-go writes it
	// RequestID pairs a SubBefore with its SubAfter.
	RequestID            string
	TransactionID, State string

	BodyLength, CostMillis, Retries, MessageType, Result int64
	Success, FromCheck                                   bool
}

// traceSlot points at one field of a record.
type traceSlot struct {
	text   *string
	number *int64
	flag   *bool
}

// layout appends the fields that follow the type. Readers need the first of them, and writers write the first few.
func (r *TraceRecord) layout(slots []traceSlot) (_ []traceSlot, needed, written int) {
	text := func(p *string) traceSlot { return traceSlot{text: p} }
	number := func(p *int64) traceSlot { return traceSlot{number: p} }
	when, region, group, topic := number(&r.Time), text(&r.Region), text(&r.Group), text(&r.Topic)
	id, keys, success := text(&r.MessageID), text(&r.Keys), traceSlot{flag: &r.Success}
	switch r.Type {
	case TracePub:
		return append(slots, when, region, group, topic, id, text(&r.Tag), keys, text(&r.StoreHost), number(&r.BodyLength),
			number(&r.CostMillis), number(&r.MessageType), text(&r.OffsetID), success, text(&r.ClientHost)), 13, 13
	case TraceSubBefore:
		return append(slots, when, region, group, text(&r.RequestID), id, number(&r.Retries), keys, text(&r.ClientHost)), 7, 7
	case TraceSubAfter:
		return append(slots, text(&r.RequestID), id, number(&r.CostMillis), success, keys, number(&r.Result), when, group), 5, 8
	case TraceEndTransaction:
		return append(slots, when, region, group, topic, id, text(&r.Tag), keys, text(&r.StoreHost), number(&r.MessageType),
			text(&r.TransactionID), text(&r.State), traceSlot{flag: &r.FromCheck}), 12, 12
	case TraceRecall:
		return append(slots, when, region, group, topic, id, success), 6, 6
	}
	return nil, 0, 0
}

const maxTraceSlots = 14

// Append writes the record as Java does. A separator inside a field becomes a space.
func (r *TraceRecord) Append(dst []byte) []byte {
	var room [maxTraceSlots]traceSlot
	slots, _, written := r.layout(room[:0])
	dst = append(dst, r.Type...)
	for _, slot := range slots[:written] {
		dst = append(dst, traceField...)
		switch {
		case slot.number != nil:
			dst = strconv.AppendInt(dst, *slot.number, 10)
		case slot.flag != nil:
			dst = strconv.AppendBool(dst, *slot.flag)
		default:
			dst = append(dst, strings.ReplaceAll(strings.ReplaceAll(cmp.Or(*slot.text, traceAbsent), traceField, " "), traceEnd, " ")...)
		}
	}
	return append(dst, traceEnd...)
}

// DecodeTrace reads the body of a trace message. It passes over types and trailing fields that it does not know.
// It returns every record that it can read, and an error for the first that it cannot.
func DecodeTrace(body string) (records []TraceRecord, err error) {
	for line := range strings.SplitSeq(body, traceEnd) {
		kind, fields, _ := strings.Cut(line, traceField)
		r := TraceRecord{Type: TraceType(kind)}
		if known, problem := r.decode(fields); problem != nil {
			err = cmp.Or(err, fmt.Errorf("a %s trace record: %w", kind, problem))
		} else if known {
			records = append(records, r)
		}
	}
	return records, err
}

func (r *TraceRecord) decode(text string) (known bool, err error) {
	var room [maxTraceSlots]traceSlot
	slots, needed, _ := r.layout(room[:0])
	if slots == nil {
		return false, nil
	}
	fields := strings.SplitN(text, traceField, len(slots)+1)
	if len(fields) < needed {
		return true, fmt.Errorf("it has %d fields of %d", len(fields), needed)
	}
	for i, field := range fields[:min(len(fields), len(slots))] {
		switch slot := slots[i]; {
		case slot.number != nil:
			*slot.number, err = strconv.ParseInt(field, 10, 64)
		case slot.flag != nil:
			*slot.flag, err = strconv.ParseBool(field)
		case field != traceAbsent:
			*slot.text = field
		}
		if err != nil {
			return true, fmt.Errorf("field %d is %.40q: %w", i+1, field, errors.Unwrap(err))
		}
	}
	return true, nil
}
