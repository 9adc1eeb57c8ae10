// Package yamltext parses the YAML files that people write, and names what pasting from a page or a chat leaves in them.
// Its errors give the line and never quote the text, which may be a secret.
package yamltext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Parse returns the root of a file's only document, or nil if it is empty.
func Parse(data []byte) (*yaml.Node, error) {
	data, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, checkScalars(root)
		case err != nil:
			return nil, explain(string(data), err)
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("more than one YAML document: remove the --- in line %d", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// explain looks for the likely cause, since the parser names only where it gave up.
func explain(text string, err error) error {
	if strings.Contains(err.Error(), "unknown anchor") { // its text could be a secret
		return errors.New("a value starts with *: put it in quotes")
	}
	for i, line := range strings.Split(text, "\n") {
		content := strings.TrimLeft(line, " \t")
		code, _, _ := strings.Cut(content, "#")
		switch odd := Invisible(code); {
		case strings.HasPrefix(content, "```"), strings.HasPrefix(content, "~~~"):
			return fmt.Errorf("line %d is a Markdown fence: remove it", i+1)
		case odd != "":
			return fmt.Errorf("line %d holds %s: type it again", i+1, odd)
		case strings.Contains(line[:len(line)-len(content)], "\t"):
			return fmt.Errorf("line %d is indented with a tab, and YAML needs plain spaces", i+1)
		}
	}
	return err
}

// checkScalars refuses what parses, but not as it looks. In quotes, anything is allowed.
func checkScalars(n *yaml.Node) error {
	if n == nil {
		return nil
	}
	if n.Kind == yaml.ScalarNode && n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) == 0 {
		if odd := Invisible(n.Value); odd != "" {
			return fmt.Errorf("line %d holds %s: type it again", n.Line, odd)
		}
		if strings.IndexAny(n.Value, "“”‘’„") == 0 {
			return fmt.Errorf("line %d has typographic quotes: use plain ones, or none", n.Line)
		}
	}
	for _, child := range n.Content {
		if err := checkScalars(child); err != nil {
			return err
		}
	}
	return nil
}

// Invisible names the first character that looks like a plain space or like nothing, or else returns "".
func Invisible(text string) string {
	for _, r := range text {
		switch {
		case r == '\u00a0' || r == '\u202f':
			return fmt.Sprintf("a non-breaking space (%U)", r)
		case r > unicode.MaxASCII && unicode.In(r, unicode.Zs, unicode.Cf):
			return fmt.Sprintf("an invisible character (%U)", r)
		}
	}
	return ""
}
