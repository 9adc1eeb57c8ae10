package jsontext

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
)

// MaxDepth is how deeply objects and arrays may nest.
const MaxDepth = 32

// Scanner reads tokens in order. After the first fault every method returns a zero value, and End reports the fault.
type Scanner struct {
	text []byte
	pos  int
	err  error
}

func NewScanner(text []byte) Scanner { return Scanner{text: text} }

// Fail stops the scanner with a fault at the current position.
func (s *Scanner) Fail(problem string) {
	if s.err == nil {
		s.err = fmt.Errorf("%s at byte %d", problem, s.pos)
	}
	s.pos = len(s.text)
}

// End returns the first fault, counting unread text as one.
func (s *Scanner) End() error {
	if s.Peek(); s.pos < len(s.text) {
		s.Fail("text after the end")
	}
	return s.err
}

// Peek returns the first byte of the next token, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.text); s.pos++ {
		if b := s.text[s.pos]; b > ' ' || (b != ' ' && b != '\t' && b != '\r' && b != '\n') {
			return b
		}
	}
	return 0
}

func (s *Scanner) accept(b byte) bool {
	if s.Peek() != b {
		return false
	}
	s.pos++
	return true
}

// acceptAdjacent is accept without white space, which peers never write. It is small enough to be inlined.
func (s *Scanner) acceptAdjacent(b byte) bool {
	if s.pos < len(s.text) && s.text[s.pos] == b {
		s.pos++
		return true
	}
	return false
}

// Expect reads one byte of punctuation.
func (s *Scanner) Expect(b byte) {
	if !s.accept(b) {
		s.Fail("want " + strconv.QuoteRune(rune(b)))
	}
}

// OpenObject reads "{" and reports whether a member follows.
func (s *Scanner) OpenObject() bool { return s.open('{', '}') }

// NextMember reads "," or "}" and reports whether another member follows.
func (s *Scanner) NextMember() bool { return s.acceptAdjacent(',') || s.next('}') }

// OpenArray reads "[" and reports whether an element follows.
func (s *Scanner) OpenArray() bool { return s.open('[', ']') }

// NextElement reads "," or "]" and reports whether another element follows.
func (s *Scanner) NextElement() bool { return s.next(']') }

func (s *Scanner) open(opener, closer byte) bool {
	s.Expect(opener)
	return s.err == nil && !s.accept(closer)
}

func (s *Scanner) next(closer byte) bool {
	if s.accept(',') {
		return true
	}
	s.Expect(closer)
	return false
}

// Key reads a member's name and colon, and returns the name as Scalar does.
func (s *Scanner) Key() []byte {
	name := s.Scalar()
	if !s.acceptAdjacent(':') {
		s.Expect(':')
	}
	return name
}

// Scalar is AppendScalar without a copy, unless there are escapes. The result must not be written to.
func (s *Scanner) Scalar() []byte {
	if content, ok := s.plainString(); ok {
		return content
	}
	if s.Peek() == '"' {
		return s.AppendScalar(nil)
	}
	if s.Null() {
		return nil
	}
	return s.Literal()
}

// plainString reads a string if one is adjacent and has no escapes.
func (s *Scanner) plainString() (content []byte, ok bool) {
	rest := s.text[s.pos:]
	if len(rest) == 0 || rest[0] != '"' {
		return nil, false
	}
	rest = rest[1:]
	n := plainLength(rest)
	if n == len(rest) || rest[n] != '"' {
		return nil, false
	}
	s.pos += n + 2
	return rest[:n], true
}

// plainLength counts the bytes before the first quote or backslash, eight at a time.
func plainLength(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text)-n >= 8; n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		// A match is now a zero byte. The first such is the first whose high bit the subtraction sets.
		quotes, backslashes := word^(ones*'"'), word^(ones*'\\')
		if found := ((quotes-ones)&^quotes | (backslashes-ones)&^backslashes) & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// Null reads a null if one is next.
func (s *Scanner) Null() bool {
	if s.Peek() != 'n' || len(s.text)-s.pos < 4 || string(s.text[s.pos:s.pos+4]) != "null" {
		return false
	}
	s.pos += 4
	return true
}

// AppendScalar appends the content of a string, or the text of a number or boolean, or nothing for null.
func (s *Scanner) AppendScalar(dst []byte) []byte {
	if s.acceptAdjacent('"') || s.accept('"') {
		return s.appendStringRest(dst)
	}
	if s.Null() {
		return dst
	}
	return append(dst, s.Literal()...)
}

// Literal reads an unquoted value and returns its text, which it does not check.
func (s *Scanner) Literal() []byte {
	s.Peek()
	start, end := s.pos, s.pos
	for end < len(s.text) && inLiteral(s.text[end]) {
		end++
	}
	s.pos = end
	if end == start {
		s.Fail("want a value")
		return nil
	}
	return s.text[start:s.pos]
}

func inLiteral(b byte) bool {
	return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' || b == '-' || b == '+' || b == '.'
}

func (s *Scanner) appendStringRest(dst []byte) []byte {
	for {
		rest := s.text[s.pos:]
		n := plainLength(rest)
		if n == len(rest) {
			s.Fail("unfinished string")
			return dst
		}
		dst, s.pos = append(dst, rest[:n]...), s.pos+n
		if rest[n] == '"' {
			s.pos++
			return dst
		}
		var taken int
		if dst, taken = appendEscape(dst, rest[n+1:]); taken == 0 {
			s.Fail("bad escape")
			return dst
		}
		s.pos += 1 + taken
	}
}

// Int32 reads a number, bare or quoted. Null gives 0.
func (s *Scanner) Int32() int32 {
	digits := s.Scalar()
	if len(digits) == 0 {
		return 0
	}
	n, err := strconv.Atoi(string(digits))
	if err != nil || int(int32(n)) != n {
		s.Fail("want a 32-bit integer")
	}
	return int32(n)
}

// Skip reads any value.
func (s *Scanner) Skip() { s.skip(0) }

func (s *Scanner) skip(depth int) {
	if depth > MaxDepth {
		s.Fail("nested too deeply")
	}
	switch s.Peek() {
	case '{':
		for more := s.OpenObject(); more; more = s.NextMember() {
			s.skip(depth + 1)
			s.Expect(':')
			s.skip(depth + 1)
		}
	case '[':
		for more := s.OpenArray(); more; more = s.NextElement() {
			s.skip(depth + 1)
		}
	default:
		s.Scalar()
	}
}
