package store

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"

	"go.uber.org/atomic"
)

// A segment file starts with a header that takes no log offsets, so offsets do
// not depend on where segments end.
//
//	 0  4  "RMQL"
//	 4  4  version
//	 8  4  salt
//	12  4  CRC-32C of the above
//
// The salt is random and never leaves the broker, so a client cannot send a
// body that passes for an entry.
const (
	segmentMagic      = "RMQL"
	segmentHeaderSize = 16
	segmentSuffix     = ".log"
)

// segment is one file of the log, holding offsets from base up to end.
type segment struct {
	path string
	base int64
	salt uint32
	end  atomic.Int64
	// linked is set once the file's header and name are known to be durable.
	linked atomic.Bool

	// Facts about its applied entries.
	oldest, newest atomic.Int64 // times; zero if there are none
	carried        atomic.Int64 // bytes
}

func (g *segment) size() int64                 { return g.end.Load() - g.base }
func (g *segment) position(offset int64) int64 { return offset - g.base + segmentHeaderSize }

func (g *segment) damage(offset int64, reason string) *DamageError {
	return &DamageError{g.path, g.position(offset), fmt.Sprintf("%s (log offset %d)", reason, offset)}
}

func (g *segment) note(e rawEntry) {
	if e.lost() {
		return
	}
	if oldest := g.oldest.Load(); oldest == 0 || e.time() < oldest {
		g.oldest.Store(e.time())
	}
	if e.time() > g.newest.Load() {
		g.newest.Store(e.time())
	}
	if e.carried() {
		g.carried.Add(int64(len(e)))
	}
}

func createSegment(c *files, dir string, base int64) (*segment, error) {
	g := &segment{path: filepath.Join(dir, numberName(base)+segmentSuffix), base: base}
	g.end.Store(base)
	header := make([]byte, segmentHeaderSize)
	copy(header, segmentMagic)
	putUint32(header[4:], formatVersion)
	rand.Read(header[8:12])
	putUint32(header[12:], checksum(0, header[:12]))
	g.salt = readUint32(header[8:])
	return g, c.writeAt(g.path, header, 0, false)
}

// findSegments lists the segments of one directory, without reading them.
func findSegments(c *files, dir string) ([]*segment, error) {
	names, err := c.names(dir)
	if err != nil {
		return nil, err
	}
	var found []*segment
	for _, name := range names {
		number, hasSuffix := strings.CutSuffix(name, segmentSuffix)
		base, isNumber := parseNumberName(number)
		if !hasSuffix || !isNumber {
			continue
		}
		g := &segment{path: filepath.Join(dir, name), base: base}
		size, err := c.Size(g.path)
		if err != nil {
			return nil, err
		}
		g.end.Store(base + max(size-segmentHeaderSize, 0))
		found = append(found, g)
	}
	return found, nil
}

func (g *segment) readHeader(c *files) error {
	header := make([]byte, segmentHeaderSize)
	if err := c.readAt(g.path, header, 0); err != nil {
		return err
	}
	if string(header[:4]) != segmentMagic || readUint32(header[12:]) != checksum(0, header[:12]) {
		return &DamageError{g.path, 0, "the segment's header is wrong"}
	}
	if version := readUint32(header[4:]); version != formatVersion {
		return fmt.Errorf("%w: %s has format %d", ErrNewerFormat, g.path, version)
	}
	g.salt = readUint32(header[8:])
	return nil
}
