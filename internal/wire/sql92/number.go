package sql92

import (
	"math"
	"strconv"
	"strings"
)

// The parsers here follow Java's syntax, and unlike strconv they fail without allocating.

func countDigits(s string) int {
	n := 0
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

func cutSign(s string) (rest string, negative bool) {
	if s != "" && (s[0] == '+' || s[0] == '-') {
		return s[1:], s[0] == '-'
	}
	return s, false
}

// decimalLength is the length of the unsigned decimal number that starts s, or 0.
func decimalLength(s string) int {
	n := countDigits(s)
	if n < len(s) && s[n] == '.' {
		fraction := countDigits(s[n+1:])
		if n+fraction == 0 {
			return 0
		}
		n += 1 + fraction
	}
	if n > 0 && n < len(s) && s[n]|0x20 == 'e' {
		exponent, _ := cutSign(s[n+1:])
		if digits := countDigits(exponent); digits > 0 {
			return len(s) - len(exponent) + digits
		}
	}
	return n
}

// parseInteger reads a signed integer between -highest-1 and highest.
func parseInteger(s string, highest uint64) (int64, bool) {
	s, negative := cutSign(s)
	if s == "" || countDigits(s) < len(s) {
		return 0, false
	}
	if negative {
		highest++
	}
	var n uint64
	for i := range len(s) {
		digit := uint64(s[i] - '0')
		if n > (highest-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	if negative {
		n = -n
	}
	return int64(n), true
}

func parseFloat(s string) (float64, bool) {
	s, negative := cutSign(strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }))
	if s == "NaN" {
		return math.NaN(), true
	}
	f := math.Inf(1)
	if s != "Infinity" {
		n := decimalLength(s)
		if suffix := s[n:]; n == 0 || len(suffix) > 1 || strings.Trim(suffix, "dDfF") != "" {
			return 0, false
		}
		f, _ = strconv.ParseFloat(s[:n], 64) // out of range gives infinity, as in Java
	}
	if negative {
		f = -f
	}
	return f, true
}

// compareFloats uses Java's total order: -0 is below 0, and NaN above everything.
func compareFloats(a, b float64) int {
	switch {
	case a < b:
		return -1
	case a > b:
		return 1
	case a == b:
		return rank(math.Signbit(b)) - rank(math.Signbit(a))
	}
	return rank(math.IsNaN(a)) - rank(math.IsNaN(b))
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
