package protocol

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// PopBatch is what one pop read from one queue. The response lists these in three fields, as entries of
// "source queue value" separated by ";".
type PopBatch struct {
	Source      PopSource
	QueueID     int32
	StartOffset int64
	Offsets     []int64 // in the order of the records
	// Repeats counts the earlier deliveries of each offset in an ordered pop. It is nil otherwise.
	Repeats []int32
}

// SetBatches writes the three lists. Each source and queue may appear once.
func (h *PopResponse) SetBatches(batches []PopBatch) {
	var starts, offsets, counts []byte
	for _, b := range batches {
		starts = fmt.Appendf(starts, "%d %d %d;", b.Source, b.QueueID, b.StartOffset)
		offsets = fmt.Appendf(offsets, "%d %d ", b.Source, b.QueueID)
		for _, offset := range b.Offsets {
			offsets = append(strconv.AppendInt(offsets, offset, 10), ',')
		}
		offsets = closeList(offsets, ';')
		if b.Repeats != nil {
			counts = fmt.Appendf(counts, "%d %d 0;", b.Source, b.QueueID)
		}
		for i, repeats := range b.Repeats {
			if repeats > 0 {
				counts = fmt.Appendf(counts, "%d qo%d%%%d %d;", b.Source, b.QueueID, b.Offsets[i], repeats)
			}
		}
	}
	text := func(list []byte) string { return strings.TrimSuffix(string(list), ";") }
	h.StartOffsets, h.MessageOffsets, h.OrderCounts = text(starts), text(offsets), text(counts)
}

// Popped is how one record of a pop response was delivered.
type Popped struct {
	Receipt Receipt
	// Repeats counts the earlier deliveries in an ordered pop, where the record's own count does not move.
	Repeats int32
}

// Receipts returns an entry for each record of the response, in order.
func (h *PopResponse) Receipts(brokerName string, records []Record) ([]Popped, error) {
	var p numberParser
	starts, counts := make(map[popEntry]int64), make(map[popEntry]int32)
	for entry, value := range popEntries(h.StartOffsets, &p) {
		starts[entry] = p.int64(value)
	}
	for entry, value := range popEntries(h.OrderCounts, &p) {
		counts[entry] = p.int32(value)
	}
	if p.failed {
		return nil, fmt.Errorf("malformed pop response: start offsets %.200q, order counts %.200q", h.StartOffsets, h.OrderCounts)
	}
	popped := make([]Popped, len(records))
	for i := range records {
		receipt, err := h.receipt(brokerName, &records[i], starts)
		if err != nil {
			return nil, err
		}
		popped[i].Receipt = receipt
		if len(counts) == 0 {
			continue
		}
		var ok bool
		if popped[i].Repeats, ok = counts[popEntry{receipt.Source, receipt.QueueID, receipt.Offset}]; !ok {
			popped[i].Repeats = counts[popEntry{receipt.Source, receipt.QueueID, wholeQueue}]
		}
	}
	return popped, nil
}

// receipt prefers one that the broker wrote: it does so for retried records, whose topic it has renamed.
func (h *PopResponse) receipt(brokerName string, record *Record, starts map[popEntry]int64) (Receipt, error) {
	if written := Property(record.Properties, PropPopReceipt); len(written) > 0 && h.StartOffsets != "" {
		return ParseReceipt(string(written))
	}
	queue := popEntry{PopSourceOf(string(record.Topic)), record.QueueID, wholeQueue}
	if _, listed := starts[queue]; !listed {
		starts[queue] = record.QueueOffset
	}
	return Receipt{
		StartOffset: starts[queue], PopTime: h.PopTime, InvisibleMillis: h.InvisibleMillis, ReviveQueue: h.ReviveQueue,
		Source: queue.source, BrokerName: brokerName, QueueID: record.QueueID, Offset: record.QueueOffset,
	}, nil
}

const wholeQueue = -1

type popEntry struct {
	source  PopSource
	queueID int32
	offset  int64 // or wholeQueue
}

func popEntries(list string, p *numberParser) iter.Seq2[popEntry, string] {
	return func(yield func(popEntry, string) bool) {
		for item := range strings.SplitSeq(list, ";") {
			if item == "" {
				continue
			}
			source, rest, _ := strings.Cut(item, " ")
			queue, value, _ := strings.Cut(rest, " ")
			queue, offset, hasOffset := strings.Cut(strings.TrimPrefix(queue, "qo"), "%")
			entry := popEntry{p.source(source), p.int32(queue), wholeQueue}
			if hasOffset {
				entry.offset = p.int64(offset)
			}
			if p.failed || !yield(entry, value) {
				return
			}
		}
	}
}
