// Package textlines reads line-based input the same whichever editor or system wrote it.
package textlines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLength leaves room for the largest body that a frame can carry, in base64.
const MaxLength = 24 << 20

// Line is valid until the next one is read.
type Line struct {
	Number int
	Text   []byte
}

// Read yields the lines that are not blank, without their LF or CRLF. A byte order mark is dropped, and selects UTF-16
// if it says so; without one the bytes stay as they are. It ends after the first error, and drops the line that this cut short.
func Read(r io.Reader) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, MaxLength)
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			// A scanner takes any error for the end, and would offer the start of a line as a whole one.
			return bufio.ScanLines(data, atEOF && scanner.Err() == nil)
		})
		number := 1
		for ; scanner.Scan(); number++ {
			if text := scanner.Bytes(); len(bytes.TrimSpace(text)) > 0 && !yield(Line{number, text}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{Number: number}, fmt.Errorf("it is over %d MiB long", MaxLength>>20))
		} else if err != nil {
			yield(Line{Number: number}, err)
		}
	}
}
