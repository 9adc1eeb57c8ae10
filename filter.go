package rocketmq

import (
	"slices"
	"strings"
)

// Filter picks the messages of a topic that a consumer gets. The zero value is
// [All]. Filters can be compared with ==.
type Filter struct {
	expression string
	sql        bool
}

const tagSeparator = "||"

// All matches every message.
func All() Filter { return Filter{} }

// Tags matches messages that have one of the tags. An argument may also be a
// whole expression, such as "paid || shipped". No tag at all, or "*", matches
// every message.
func Tags(tags ...string) Filter {
	var set []string
	for tag := range strings.SplitSeq(strings.Join(tags, tagSeparator), tagSeparator) {
		switch tag = strings.TrimSpace(tag); {
		case tag == "*":
			return All()
		case tag != "" && !slices.Contains(set, tag):
			set = append(set, tag)
		}
	}
	return Filter{expression: strings.Join(set, tagSeparator)}
}

// SQL matches messages whose properties satisfy an SQL92 expression, such as
// "region = 'eu' AND amount > 100". The tag is the property TAGS. Apache's
// brokers need enablePropertyFilter=true.
func SQL(expression string) Filter { return Filter{expression: expression, sql: true} }

// IsSQL reports whether the filter was made by [SQL].
func (f Filter) IsSQL() bool { return f.sql }

// String returns the expression as brokers get it: "*", "a||b" or the SQL text.
func (f Filter) String() string {
	if f == All() {
		return "*"
	}
	return f.expression
}

// MatchesTag reports whether a message with the tag can pass. It is always
// true for an SQL filter, which only the broker evaluates.
func (f Filter) MatchesTag(tag string) bool {
	if f.sql || f.expression == "" {
		return true
	}
	for want := range strings.SplitSeq(f.expression, tagSeparator) {
		if want == tag {
			return true
		}
	}
	return false
}
