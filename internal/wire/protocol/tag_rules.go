package protocol

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// TagProblem says why a new message must not have the tag, or returns "". Subscriptions are split at "||" and
// trimmed, by Go's rules and by Java's, so no subscription can name a tag that this would change.
func TagProblem(tag string) string {
	if tag == "" {
		return ""
	}
	first, _ := utf8.DecodeRuneInString(tag)
	last, _ := utf8.DecodeLastRuneInString(tag)
	switch {
	case HasSeparator(tag) || !utf8.ValidString(tag):
		return "holds the separator byte 0x01 or 0x02, or is not UTF-8"
	case isTrimmed(first) || isTrimmed(last):
		return "begins or ends with white space or a control character, which subscriptions drop, so none could match it"
	case last == '|' || strings.Contains(tag, "||"):
		return `holds "||" or ends with "|", where subscriptions are split, so they would skip it`
	}
	return ""
}

func isTrimmed(r rune) bool { return r <= ' ' || unicode.IsSpace(r) }

// KeptTag is embedded in a message, under an unexported alias, to remember a tag that a broker has already stored.
// The message may be sent again with that tag whatever TagProblem says.
type KeptTag struct{ tag string }

func (k *KeptTag) kept() *KeptTag { return k }

// TagKeeper is a pointer to a message.
type TagKeeper interface{ kept() *KeptTag }

// KeepTag lets the message be sent with a stored tag. A message with an ordinary tag stays equal to a literal.
func KeepTag(message TagKeeper, tag string) {
	if TagProblem(tag) != "" && strings.IndexByte(tag, pairEnd) < 0 { // No stored value can hold pairEnd.
		message.kept().tag = tag
	}
}

// KeepsTag reports whether KeepTag has allowed the tag.
func KeepsTag(message TagKeeper, tag string) bool { return message.kept().tag == tag }
