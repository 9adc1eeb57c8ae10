// Package compress writes and reads message bodies in RocketMQ's three codecs.
package compress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is the compression bits of a record's sysFlag. Zero means none.
type Codec int32

const (
	None Codec = 0
	LZ4  Codec = 0x101
	Zstd Codec = 0x201
	Zlib Codec = 0x301
	// Gzip has no bits in a sysFlag. Only gRPC carries it, and it is only read.
	Gzip Codec = -1

	// Mask covers every bit of a Codec.
	Mask = 0x701
)

// MaxInflated bounds a body after decompression. It is twice the largest frame.
const MaxInflated = 32 << 20

var ErrTooLarge = errors.New("the body inflates beyond the limit")

// CodecOf reads the codec from a sysFlag. Clients older than the type bits mean zlib.
func CodecOf(sysFlag int32) Codec {
	switch codec := Codec(sysFlag & Mask); {
	case codec&1 == 0:
		return None
	case codec == 1:
		return Zlib
	default:
		return codec
	}
}

// Sniff names the codec of a body that is known to be compressed. Over gRPC all of them are labelled GZIP.
func Sniff(body []byte) Codec {
	switch {
	case bytes.HasPrefix(body, []byte{0x1F, 0x8B}):
		return Gzip
	case bytes.HasPrefix(body, []byte{0x04, 0x22, 0x4D, 0x18}):
		return LZ4
	case bytes.HasPrefix(body, []byte{0x28, 0xB5, 0x2F, 0xFD}):
		return Zstd
	}
	return Zlib
}

type writer interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Codec state runs to hundreds of kilobytes, so it is reused. The pools hold no results.
var zlibWriters, lz4Writers, zstdWriters, zlibReaders, gzipReaders, lz4Readers, zstdReaders sync.Pool

// Deflate returns body compressed, in new memory.
func Deflate(codec Codec, body []byte) ([]byte, error) {
	w, pool, err := writerFor(codec)
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(make([]byte, 0, len(body)/2+64))
	w.Reset(out)
	_, err = w.Write(body)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("compress: %w", err)
	}
	w.Reset(io.Discard)
	pool.Put(w)
	return out.Bytes(), nil
}

func writerFor(codec Codec) (writer, *sync.Pool, error) {
	pool := &zlibWriters
	switch codec {
	case Zlib:
	case LZ4:
		pool = &lz4Writers
	case Zstd:
		pool = &zstdWriters
	default:
		return nil, nil, unknown(codec)
	}
	if w, ok := pool.Get().(writer); ok {
		return w, pool, nil
	}
	switch codec {
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, pool, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case Zstd:
		w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		return w, pool, err
	default:
		w, err := zlib.NewWriterLevel(nil, zlib.BestSpeed)
		return w, pool, err
	}
}

// Inflate returns body decompressed, or ErrTooLarge if that exceeds limit bytes.
func Inflate(codec Codec, body []byte, limit int) ([]byte, error) {
	source := bytes.NewReader(body)
	defer source.Reset(nil) // A pooled reader must not pin the body.
	r, pool, err := readerFor(codec, source)
	if err != nil {
		return nil, fmt.Errorf("decompress: %w", err)
	}
	out := bytes.NewBuffer(make([]byte, 0, min(4*len(body), limit)+bytes.MinRead))
	if _, err := out.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil {
		return nil, fmt.Errorf("decompress: %w", err)
	}
	if out.Len() > limit {
		return nil, fmt.Errorf("decompress: %w of %d bytes", ErrTooLarge, limit)
	}
	pool.Put(r)
	return out.Bytes(), nil
}

func readerFor(codec Codec, source io.Reader) (io.Reader, *sync.Pool, error) {
	switch codec {
	case Zlib:
		if r, ok := zlibReaders.Get().(io.Reader); ok {
			return r, &zlibReaders, r.(zlib.Resetter).Reset(source, nil)
		}
		r, err := zlib.NewReader(source)
		return r, &zlibReaders, err
	case Gzip:
		if r, ok := gzipReaders.Get().(*gzip.Reader); ok {
			return r, &gzipReaders, r.Reset(source)
		}
		r, err := gzip.NewReader(source)
		return r, &gzipReaders, err
	case LZ4:
		if r, ok := lz4Readers.Get().(*lz4.Reader); ok {
			r.Reset(source)
			return r, &lz4Readers, nil
		}
		return lz4.NewReader(source), &lz4Readers, nil
	case Zstd:
		if r, ok := zstdReaders.Get().(*zstd.Decoder); ok {
			return r, &zstdReaders, r.Reset(source)
		}
		// With a concurrency of one the decoder starts no goroutine and needs no Close.
		r, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxInflated))
		return r, &zstdReaders, err
	default:
		return nil, nil, unknown(codec)
	}
}

func unknown(codec Codec) error { return fmt.Errorf("unknown compression type %#x", int32(codec)) }
