package sql92

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	tokenName
	tokenLiteral
	tokenSymbol // an operator, punctuation, or a keyword in upper case
)

type token struct {
	kind       tokenKind
	start, end int // byte offsets in the source
	text       string
	literal    value
}

// scan splits source into tokens, the last of which is tokenEnd.
func scan(source string) ([]token, error) {
	var tokens []token
	for at := 0; at < len(source); {
		rest := source[at:]
		switch {
		case strings.IndexByte(" \t\n\r\f", rest[0]) >= 0:
			at++
		case strings.HasPrefix(rest, "--"):
			n := strings.IndexAny(rest, "\r\n")
			if n < 0 {
				n = len(rest)
			}
			at += n
		case strings.HasPrefix(rest, "/*"):
			n := strings.Index(rest[2:], "*/")
			if n < 0 {
				return nil, errorAt(source, at, "the comment is not closed")
			}
			at += n + len("/**/")
		default:
			t, err := scanToken(source, at)
			if err != nil {
				return nil, err
			}
			tokens = append(tokens, t)
			at = t.end
		}
	}
	return append(tokens, token{kind: tokenEnd, start: len(source), end: len(source)}), nil
}

func scanToken(source string, at int) (token, error) {
	rest := source[at:]
	switch c := rest[0]; {
	case c == '\'':
		return scanString(source, at)
	case isDigit(c), c == '.' && countDigits(rest[1:]) > 0:
		return scanNumber(source, at)
	case isLetter(c):
		return scanWord(source, at), nil
	case c == '"':
		return token{}, errorAt(source, at, "text goes in single quotes")
	case strings.HasPrefix(rest, "!="):
		return token{}, errorAt(source, at, "there is no != operator; write <>")
	}
	for _, symbol := range [...]string{"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"} {
		if strings.HasPrefix(rest, symbol) {
			return token{kind: tokenSymbol, start: at, end: at + len(symbol), text: symbol}, nil
		}
	}
	r, _ := utf8.DecodeRuneInString(rest)
	return token{}, errorAt(source, at, "unexpected character %q", r)
}

func scanWord(source string, at int) token {
	end := at
	for end < len(source) && (isLetter(source[end]) || isDigit(source[end])) {
		end++
	}
	t := token{kind: tokenName, start: at, end: end, text: source[at:end]}
	switch upper := strings.ToUpper(t.text); upper {
	case "TRUE", "FALSE":
		t.kind, t.literal = tokenLiteral, boolean(upper == "TRUE")
	case "NULL":
		t.kind = tokenLiteral
	case "AND", "OR", "NOT", "IS", "IN", "BETWEEN", "CONTAINS", "STARTSWITH", "ENDSWITH":
		t.kind, t.text = tokenSymbol, upper
	}
	return t
}

func scanString(source string, at int) (token, error) {
	for end := at + 1; end < len(source); end++ {
		if source[end] != '\'' {
			continue
		}
		if strings.HasPrefix(source[end:], "''") {
			end++
			continue
		}
		text := strings.ReplaceAll(source[at+1:end], "''", "'")
		return token{kind: tokenLiteral, start: at, end: end + 1, literal: value{kind: kindText, text: text}}, nil
	}
	return token{}, errorAt(source, at, "the quote is not closed")
}

func scanNumber(source string, at int) (token, error) {
	text := source[at : at+decimalLength(source[at:])]
	t := token{kind: tokenLiteral, start: at, end: at + len(text)}
	if countDigits(text) < len(text) {
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return t, errorAt(source, at, "the number is too large")
		}
		if f == 0 {
			return t, errorAt(source, at, "brokers refuse a zero with a fraction or exponent; write 0, or 1e-300 to compare fractions")
		}
		t.literal = value{kind: kindFloat, float: f}
		return t, nil
	}
	if len(text) > 1 && text[0] == '0' {
		return t, errorAt(source, at, "an integer cannot start with 0")
	}
	n, ok := parseInteger(text, math.MaxInt64)
	if !ok {
		return t, errorAt(source, at, "the integer does not fit in 64 bits")
	}
	if n != 0 && t.end < len(source) && source[t.end]|0x20 == 'l' {
		t.end++
	}
	t.literal = value{kind: kindInt64, integer: n}
	if n <= math.MaxInt32 {
		t.literal.kind = kindInt32
	}
	return t, nil
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c == '$' }
