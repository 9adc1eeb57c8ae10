package workload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// A journal is the file in which a member reports. Each entry is written before the SDK learns the
// handler's result, so kill -9 loses none that was acted on. An entry is eight bytes (type, stream, broker,
// queue id, retry, result, attempt, key) and four numbers (began, ended, value, offset).
const entrySize = 8 + 4*8

const (
	deliveryEntry = iota + 1
	starvedEntry  // only the times
	leakEntry     // goroutines as the value, sockets as the offset
)

type journal struct{ file *os.File }

func (j journal) write(entry byte, d history.Delivery) {
	var retry byte
	if d.Retry {
		retry = 1
	}
	b := append(make([]byte, 0, entrySize), entry, byte(d.Queue.Stream), d.Queue.Broker, d.Queue.ID, retry, byte(d.Result), d.Attempt, d.Key)
	for _, n := range [...]int64{int64(d.Began), int64(d.Ended), int64(d.Value), d.Offset} {
		b = binary.BigEndian.AppendUint64(b, uint64(n))
	}
	if _, err := j.file.Write(b); err != nil {
		exit(err) // going on would make the SDK look as if it lost the message
	}
}

// JournalReader follows a member's journal as it grows.
type JournalReader struct {
	File   io.ReaderAt
	Member history.Member
	read   int64
	buffer []byte
}

// ReadInto adds the entries that are new since the last call to h.
func (r *JournalReader) ReadInto(h *history.History) error {
	if r.buffer == nil {
		r.buffer = make([]byte, 1024*entrySize)
	}
	for {
		n, err := r.File.ReadAt(r.buffer, r.read)
		for b := r.buffer[:n]; len(b) >= entrySize; b, r.read = b[entrySize:], r.read+entrySize {
			r.add(h, b)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *JournalReader) add(h *history.History, b []byte) {
	number := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[8+8*i:])) }
	span := history.Span{Began: history.Time(number(0)), Ended: history.Time(number(1))}
	switch b[0] {
	case deliveryEntry:
		h.Deliveries = append(h.Deliveries, history.Delivery{
			Span: span, Value: history.Value(number(2)), Offset: number(3), Member: r.Member,
			Queue: history.Queue{Stream: history.Stream(b[1]), Broker: b[2], ID: b[3]}, Retry: b[4] == 1, Result: history.Result(b[5]),
			Attempt: b[6], Key: b[7],
		})
	case starvedEntry:
		h.Starved = append(h.Starved, span)
	case leakEntry:
		h.Leaks = append(h.Leaks, history.Leak{Process: fmt.Sprint("member ", r.Member), Goroutines: int(number(2)), Sockets: int(number(3))})
	}
}
