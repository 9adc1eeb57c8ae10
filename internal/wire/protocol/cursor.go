package protocol

import (
	"encoding/binary"
	"net/netip"
)

// cursor reads big-endian fields. Past the end it returns zero values and sets overrun.
type cursor struct {
	data    []byte
	overrun bool
}

func (c *cursor) bytes(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.data, c.overrun = nil, true
		return nil
	}
	b := c.data[:n:n]
	c.data = c.data[n:]
	return b
}

func (c *cursor) uint8() int {
	if b := c.bytes(1); len(b) == 1 {
		return int(b[0])
	}
	return 0
}

func (c *cursor) uint16() int {
	if b := c.bytes(2); len(b) == 2 {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (c *cursor) int32() int32 {
	if b := c.bytes(4); len(b) == 4 {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (c *cursor) int64() int64 {
	if b := c.bytes(8); len(b) == 8 {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (c *cursor) host(v6 bool) netip.AddrPort {
	size := 4
	if v6 {
		size = 16
	}
	ip, _ := netip.AddrFromSlice(c.bytes(size))
	return netip.AddrPortFrom(ip, uint16(c.int32()))
}
