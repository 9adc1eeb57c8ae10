package config

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/javaprops"
)

// logicalLines yields each setting with the number of its first line. Package javaprops
// reads the settings themselves, but keeps no line numbers and decodes comments too.
func logicalLines(data []byte) iter.Seq2[int, string] {
	// Bytes that do not decode become U+FFFD, which is no failure and matters only outside comments.
	data, _, _ = transform.Bytes(textunicode.BOMOverride(textunicode.UTF8.NewDecoder()), data)
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	return func(yield func(int, string) bool) {
		for i := 0; i < len(lines); i++ {
			first, part := i+1, trimLeft(lines[i])
			if part == "" || part[0] == '#' || part[0] == '!' {
				continue
			}
			var line strings.Builder
			for continues(part) && i+1 < len(lines) {
				line.WriteString(part[:len(part)-1])
				i++
				part = trimLeft(lines[i])
			}
			line.WriteString(part)
			if !yield(first, line.String()) {
				return
			}
		}
	}
}

// trimLeft also drops the byte order mark that joining two files leaves in the middle.
func trimLeft(line string) string {
	return strings.TrimLeftFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

// splitLine never quotes a value in its errors: the line may belong to a key that holds a password.
func splitLine(line string) (key, value string, err error) {
	parsed, err := javaprops.Parse([]byte(line + "\n"))
	if err != nil || len(parsed) != 1 {
		return "", "", errors.New(`not a key=value line; in a path, write / or \\ for each backslash`)
	}
	for name, text := range parsed {
		key, value = strings.TrimSpace(name), text
	}
	if i := strings.IndexFunc(key, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }); i >= 0 {
		odd, _ := utf8.DecodeRuneInString(key[i:])
		return "", "", fmt.Errorf("%s: a key cannot hold %+q: write key=value with a plain =, and start comments with #", key[:i], odd)
	}
	return key, value, nil
}

// checkSpelling refuses the values that the properties format would take in a way their writer cannot have meant.
func checkSpelling(value, line string) error {
	switch {
	case strings.ContainsRune(value, utf8.RuneError):
		return errors.New("the value is not UTF-8: save the file as UTF-8")
	case strings.Contains(value, " #") || strings.Contains(value, "\t#"):
		return fmt.Errorf("%q includes the comment: put it on a line of its own", value)
	case strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'"):
		return fmt.Errorf("%q includes the quotes: remove them", value)
	case strings.Contains(value, "${"):
		return fmt.Errorf("%q holds a variable, and none are expanded: write the value out", value)
	case strings.Contains(strings.NewReplacer(`\\`, "", `\:`, "", `\=`, "", `\ `, "", `\#`, "", `\!`, "", `\u`, "").Replace(line), `\`):
		return fmt.Errorf(`would be read as %q: write / or \\ for each backslash`, value)
	}
	return nil
}
