package protocol

import (
	"slices"
	"strings"
	"unicode/utf16"
)

// JavaHash is Java's String.hashCode, which brokers use for tags and Java's selector for sharding keys.
func JavaHash[T Text](text T) int32 {
	var h int32
	for _, r := range string(text) {
		if r > 0xFFFF {
			high, low := utf16.EncodeRune(r)
			h, r = 31*h+high, low
		}
		h = 31*h + r
	}
	return h
}

// ParseTags returns the distinct tags of an expression such as "a || b", sorted. None means every message.
func ParseTags(expression string) []string {
	if expression == AllTags {
		return nil
	}
	var tags []string
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = strings.TrimFunc(tag, func(r rune) bool { return r <= ' ' }); tag != "" {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}
