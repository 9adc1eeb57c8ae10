package protocol

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"go.uber.org/atomic"
)

// MaxIDLength is the length of an id that holds an IPv6 address. Others have 32 digits.
const MaxIDLength = 56

// AppendOffsetID appends the hex of a store host and a commit log offset.
func AppendOffsetID(dst []byte, host netip.AddrPort, logOffset int64) []byte {
	var raw [MaxIDLength / 2]byte
	return appendUpperHex(dst, binary.BigEndian.AppendUint64(appendHost(raw[:0], host), uint64(logOffset)))
}

// ParseOffsetID is the reverse of AppendOffsetID. A unique key has the same length and may parse by chance.
func ParseOffsetID(id string) (host netip.AddrPort, logOffset int64, err error) {
	raw, err := hex.DecodeString(id)
	if err != nil || (len(raw) != 16 && len(raw) != MaxIDLength/2) {
		return host, 0, fmt.Errorf("%q is not an offset id: want 32 or 56 hex digits", id)
	}
	if port := binary.BigEndian.Uint32(raw[len(raw)-12:]); port > 0xFFFF {
		return host, 0, fmt.Errorf("%q is not an offset id: it holds no port", id)
	}
	in := cursor{data: raw}
	host = in.host(len(raw) > 16)
	return host, in.int64(), nil
}

func appendUpperHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range raw {
		dst = append(dst, digits[b>>4], digits[b&0xF])
	}
	return dst
}

// KeyGenerator makes unique keys, the ids that applications see. It is safe for concurrent use.
//
// A key is 10 bytes that identify the producer, the milliseconds since the month began, and a 16-bit counter.
// Java fills the first part with its address and process id, which identical containers share, so ours is random.
// The time stays where Java has it, because 4.9's tools start their search from it.
type KeyGenerator struct {
	prefix  [10]byte
	counter atomic.Uint32
	month   atomic.Pointer[monthSpan]
}

type monthSpan struct{ start, end int64 }

func NewKeyGenerator() *KeyGenerator {
	g := new(KeyGenerator)
	_, _ = rand.Read(g.prefix[:]) // never fails
	// Tools try an id as an offset id first and dial the address in it. A loopback address and an impossible port stop that.
	g.prefix[0] = 127
	g.prefix[4] |= 0x40
	g.prefix[4] &= 0x7F
	g.month.Store(new(monthSpan))
	return g
}

// Append appends a new key of 32 hex digits.
func (g *KeyGenerator) Append(dst []byte, now time.Time) []byte {
	millis, month := now.UnixMilli(), g.month.Load()
	if millis < month.start || millis >= month.end {
		first := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, now.Location())
		month = &monthSpan{first.UnixMilli(), first.AddDate(0, 1, 0).UnixMilli()}
		g.month.Store(month)
	}
	var raw [16]byte
	copy(raw[:], g.prefix[:])
	// The counter's high bits go into the prefix, so that keys differ even if 65,536 share a millisecond or a month repeats.
	count := g.counter.Inc()
	raw[8] ^= byte(count >> 24)
	raw[9] ^= byte(count >> 16)
	binary.BigEndian.PutUint32(raw[10:], uint32(millis-month.start))
	binary.BigEndian.PutUint16(raw[14:], uint16(count))
	return appendUpperHex(dst, raw[:])
}

// RecallHandle names a pending timer message.
type RecallHandle struct {
	Topic, BrokerName string
	DueTime           int64
	UniqueKey         string
}

func (h RecallHandle) String() string {
	return base64.URLEncoding.EncodeToString(fmt.Appendf(nil, "v1 %s %s %d %s", h.Topic, h.BrokerName, h.DueTime, h.UniqueKey))
}

func ParseRecallHandle(text string) (RecallHandle, error) {
	raw, err := base64.URLEncoding.DecodeString(text)
	if parts := strings.SplitN(string(raw), " ", 6); err == nil && len(parts) >= 5 && parts[0] == "v1" {
		if due, err := strconv.ParseInt(parts[3], 10, 64); err == nil {
			return RecallHandle{Topic: parts[1], BrokerName: parts[2], DueTime: due, UniqueKey: parts[4]}, nil
		}
	}
	return RecallHandle{}, fmt.Errorf("%q is not a recall handle", text)
}
