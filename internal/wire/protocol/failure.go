package protocol

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The properties in which this SDK says why it gave up on a message.
const (
	PropFailureCause    = "__FAILURE_CAUSE"
	PropFailureAttempts = "__FAILURE_ATTEMPTS"
	PropFailureTime     = "__FAILURE_TIME"
)

// The gRPC metadata with which this SDK tells the bundled gateway the same. Apache's proxy ignores it.
const (
	MetadataFailureCause    = "x-rmqgo-failure-cause-bin"
	MetadataFailureAttempts = "x-rmqgo-failure-attempts"
)

// MaxCauseLength is the most bytes of an error that a dead letter keeps.
const MaxCauseLength = 1024

// redriveRoom is kept free in a dead letter's properties, for those that brokers add when it is delivered again.
const redriveRoom = 1024

// Failure is why and when a group gave up on a message.
type Failure struct {
	Cause    string
	Attempts int32
	Time     int64 // in epoch milliseconds
}

// AppendTo adds f to the properties of a dead letter that is stored with f.Attempts reconsume times, if they have room.
func (f Failure) AppendTo(properties []byte) []byte {
	with := AppendProperty(properties, PropFailureCause, CutCause(f.Cause))
	with = AppendProperty(with, PropFailureAttempts, strconv.Itoa(int(f.Attempts)))
	with = AppendProperty(with, PropFailureTime, strconv.FormatInt(f.Time, 10))
	if len(with) > MaxPropertiesSize-redriveRoom {
		return properties
	}
	return with
}

// FailureOf returns what a dead letter says of itself, and for the rest what its broker knows.
// A send-back copies all properties and raises the count, so those with another count describe an earlier letter.
func FailureOf(r *Record) Failure {
	f := Failure{Attempts: r.ReconsumeTimes, Time: r.StoreTime}
	if string(Property(r.Properties, PropFailureAttempts)) != strconv.Itoa(int(f.Attempts)) {
		return f
	}
	f.Cause = string(Property(r.Properties, PropFailureCause))
	if millis, err := strconv.ParseInt(string(Property(r.Properties, PropFailureTime)), 10, 64); err == nil && millis > 0 {
		f.Time = millis
	}
	return f
}

// CutCause returns an error's text as one line of UTF-8, of at most MaxCauseLength bytes.
func CutCause(text string) string {
	const mark = "…"
	tooLong := len(text) > MaxCauseLength
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), MaxCauseLength)])
	if !tooLong && len(text) <= MaxCauseLength {
		return text
	}
	end := min(len(text)-1, MaxCauseLength-len(mark))
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}
