// Package terminal writes for people at a command line: tables, progress and questions.
// Text from a cluster passes through Safe, so that it cannot move the cursor, hide itself or forge a line.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns text on one line, with control characters, direction overrides and invalid UTF-8 written as Go escapes.
func Safe(text string) string { return escape(text, "") }

// SafeLines is Safe that keeps line breaks and tabs, for text such as stacks.
func SafeLines(text string) string { return escape(text, "\n\t") }

// Exact returns a key or a tag, which must match to the character. If one of them cannot be seen, it is quoted, with escapes.
func Exact(text string) string {
	invisible := func(r rune) bool {
		return !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
	}
	if strings.ContainsFunc(text, invisible) {
		return strconv.QuoteToASCII(text)
	}
	if strings.TrimSpace(text) != text {
		return strconv.Quote(text)
	}
	return text
}

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if (r == utf8.RuneError && size == 1 || IsUnsafe(r)) && !strings.Contains(keep, text[:size]) {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// IsUnsafe reports whether a terminal acts on r rather than shows it.
func IsUnsafe(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Shorten cuts text to at most limit characters and marks the cut.
func Shorten(text string, limit int) string {
	count := 0
	for at := range text {
		if count++; count > limit {
			return text[:at] + "…"
		}
	}
	return text
}
