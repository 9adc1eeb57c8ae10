package listener

import (
	"math/bits"
	"sync"
)

// The smallest buffer has 4 KiB and the largest pooled one 16 MiB.
const smallestBufferBits, bufferClasses = 12, 13

// bufferPool recycles output buffers by size, so that small replies do not use up the buffers that large ones need.
type bufferPool struct{ classes [bufferClasses]sync.Pool }

func classOf(size int) int { return max(bits.Len(uint(size-1))-smallestBufferBits, 0) }

// grow returns buf, which may be nil, or its contents in a larger buffer, with room for n more bytes.
func (p *bufferPool) grow(buf *[]byte, n int) *[]byte {
	var contents []byte
	if buf != nil {
		if contents = *buf; cap(contents)-len(contents) >= n {
			return buf
		}
		defer p.put(buf)
	}
	class := classOf(len(contents) + n)
	var larger *[]byte
	if class < bufferClasses {
		larger, _ = p.classes[class].Get().(*[]byte)
	}
	if larger == nil {
		fresh := make([]byte, 0, 1<<(class+smallestBufferBits))
		larger = &fresh
	}
	*larger = append(*larger, contents...)
	return larger
}

func (p *bufferPool) put(buf *[]byte) {
	// A buffer that append has resized goes to the class below its size.
	if class := classOf(cap(*buf)+1) - 1; class < bufferClasses {
		*buf = (*buf)[:0]
		p.classes[class].Put(buf)
	}
}
