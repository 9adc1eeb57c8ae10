// Package javaprops reads and writes settings as text. Files and updates are Java properties. A server that is asked
// for its settings answers with a listing instead: "key=value" lines in which nothing is escaped.
package javaprops

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"
)

// Parse reads Java properties in UTF-8. It expands no variables, and trims the space around each value.
func Parse(text []byte) (map[string]string, error) {
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return nil, err
	}
	settings := parsed.Map()
	for key, value := range settings {
		settings[key] = strings.TrimSpace(value)
	}
	return settings, nil
}

// Format writes Java properties in ASCII, sorted by key.
func Format(settings map[string]string) []byte { return format(settings, escape) }

func escape(text string) string {
	var out strings.Builder
	for i, unit := range utf16.Encode([]rune(text)) {
		if unit < ' ' || unit > '~' || unit == '\\' || unit == ' ' && i == 0 {
			fmt.Fprintf(&out, `\u%04x`, unit)
		} else {
			out.WriteByte(byte(unit))
		}
	}
	return out.String()
}

// FormatListing sorts by key. Unlike Apache's servers it escapes line breaks, which would read as further settings.
func FormatListing(settings map[string]string) []byte {
	return format(settings, strings.NewReplacer("\n", `\n`, "\r", `\r`).Replace)
}

func format(settings map[string]string, escape func(string) string) (text []byte) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		text = fmt.Appendf(text, "%s=%s\n", escape(key), escape(settings[key]))
	}
	return text
}

// ParseListing skips any line that has no "=".
func ParseListing(text []byte) map[string]string {
	settings := make(map[string]string)
	for line := range strings.Lines(string(text)) {
		if key, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), "="); ok {
			settings[key] = value
		}
	}
	return settings
}
