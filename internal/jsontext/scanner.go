package jsontext

import (
	"fmt"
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

// Expect reads one byte of punctuation.
func (s *Scanner) Expect(b byte) {
	if !s.accept(b) {
		s.Fail("want " + strconv.QuoteRune(rune(b)))
	}
}

// OpenObject reads "{" and reports whether a member follows.
func (s *Scanner) OpenObject() bool { return s.open('{', '}') }

// NextMember reads "," or "}" and reports whether another member follows.
func (s *Scanner) NextMember() bool { return s.next('}') }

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

// Key reads a member's name and colon, and appends the name to dst.
func (s *Scanner) Key(dst []byte) []byte {
	dst = s.AppendScalar(dst)
	s.Expect(':')
	return dst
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
	if s.accept('"') {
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
	start := s.pos
	for s.pos < len(s.text) && inLiteral(s.text[s.pos]) {
		s.pos++
	}
	if s.pos == start {
		s.Fail("want a value")
		return nil
	}
	return s.text[start:s.pos]
}

func inLiteral(b byte) bool {
	return '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z' || b == '-' || b == '+' || b == '.'
}

func (s *Scanner) appendStringRest(dst []byte) []byte {
	text, plain := s.text, s.pos
	for i := plain; i < len(text); i++ {
		switch text[i] {
		case '"':
			s.pos = i + 1
			return append(dst, text[plain:i]...)
		case '\\':
			var taken int
			if dst, taken = appendEscape(append(dst, text[plain:i]...), text[i+1:]); taken == 0 {
				s.pos = i
				s.Fail("bad escape")
				return dst
			}
			i += taken
			plain = i + 1
		}
	}
	s.Fail("unfinished string")
	return dst
}

// Int32 reads a number, bare or quoted. Null gives 0.
func (s *Scanner) Int32() int32 {
	var scratch [16]byte
	digits := s.AppendScalar(scratch[:0])
	if len(digits) == 0 {
		return 0
	}
	n, err := strconv.ParseInt(string(digits), 10, 32)
	if err != nil {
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
		var scratch [32]byte
		s.AppendScalar(scratch[:0])
	}
}
