// Package timespec reads the ways in which people name a moment.
package timespec

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Forms describes what Parse takes, for help texts.
const Forms = "RFC 3339 such as 2026-01-31T14:00:00Z, 2026-01-31 14:00:00 or yyyyMMddHHmmss in local time, epoch milliseconds, or a duration ago such as 90m or 2d"

// Parse reads one of Forms. The forms made of digits differ in length: 14 and 13.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return t, nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} { // the first takes fractions too
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	if t, err := time.ParseInLocation("20060102150405", text, now.Location()); err == nil && len(text) == 14 {
		return t, nil
	}
	if digits, err := strconv.ParseUint(text, 10, 63); err == nil {
		// Epoch seconds or a date without its seconds would be read as a moment in 1970, and rewind a group to its start.
		if len(text) != 13 {
			return time.Time{}, fmt.Errorf("%q is neither epoch milliseconds (13 digits) nor a valid yyyyMMddHHmmss (14)", text)
		}
		return time.UnixMilli(int64(digits)), nil
	}
	if ago, ok := parseAgo(text); ok {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time: use %s", text, Forms)
}

// ParsePlace reads "first", "last" or one of Forms.
func ParsePlace[T any](text string, now time.Time, first, last T, at func(time.Time) T) (T, error) {
	switch strings.ToLower(text) {
	case "first", "start":
		return first, nil
	case "last", "end":
		return last, nil
	}
	t, err := Parse(text, now)
	return at(t), err
}

func parseAgo(text string) (time.Duration, bool) {
	text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err == nil
	}
	ago, err := time.ParseDuration(text)
	return ago, err == nil && ago >= 0
}
