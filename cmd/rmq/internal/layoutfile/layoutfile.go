// Package layoutfile reads and writes the file of "rmq apply" and "rmq export".
package layoutfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/yamltext"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = 16 << 20

// Write gives equal layouts equal text.
func Write(w io.Writer, layout admin.Layout) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(layout), encoder.Close())
}

// Read is strict, since a misspelt or empty setting would silently stay as it is. Errors give the line.
func Read(in io.Reader) (layout admin.Layout, _ error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return layout, err
	}
	if len(data) > MaxSize {
		return layout, fmt.Errorf("it is over %d MiB long", MaxSize>>20)
	}
	root, err := yamltext.Parse(data)
	if err != nil {
		return layout, err
	}
	if root == nil {
		return layout, errors.New(`it is empty; it needs "topics:" or "groups:"`)
	}
	r := &reader{budget: MaxSize}
	r.fields(root, fields{
		"topics": r.each(func(n *yaml.Node) { layout.Topics = append(layout.Topics, r.topic(n)) }),
		"groups": r.each(func(n *yaml.Node) { layout.Groups = append(layout.Groups, r.group(n)) }),
	})
	return layout, r.err
}

func (r *reader) topic(n *yaml.Node) (t admin.TopicLayout) {
	r.fields(n, fields{
		"name":       func(n *yaml.Node) { t.Name = r.text(n) },
		"brokers":    func(n *yaml.Node) { t.Brokers = r.names(n) },
		"queues":     func(n *yaml.Node) { t.Queues = r.number(n) },
		"ordered":    func(n *yaml.Node) { t.Ordered = r.flag(n) },
		"denyWrites": func(n *yaml.Node) { t.DenyWrites = r.flag(n) },
		"denyReads":  func(n *yaml.Node) { t.DenyReads = r.flag(n) },
		"attributes": func(n *yaml.Node) { t.Attributes = r.attributes(n) },
	})
	r.require(n, t.Name != "", "the topic has no name")
	return t
}

func (r *reader) group(n *yaml.Node) (g admin.GroupLayout) {
	r.fields(n, fields{
		"name":             func(n *yaml.Node) { g.Name = r.text(n) },
		"brokers":          func(n *yaml.Node) { g.Brokers = r.names(n) },
		"maxRetries":       func(n *yaml.Node) { g.MaxRetries = r.number(n) },
		"ordered":          func(n *yaml.Node) { g.Ordered = r.flag(n) },
		"denyConsuming":    func(n *yaml.Node) { g.DenyConsuming = r.flag(n) },
		"denyBroadcasting": func(n *yaml.Node) { g.DenyBroadcasting = r.flag(n) },
		"attributes":       func(n *yaml.Node) { g.Attributes = r.attributes(n) },
	})
	r.require(n, g.Name != "", "the group has no name")
	return g
}

// reader walks the nodes and keeps the first error. Decoding into structs would take 010 for 8, and an empty value for none.
type reader struct {
	err error
	// budget is how many more nodes it may visit, since aliases can make a small file stand for a huge one.
	budget int
}

type fields map[string]func(*yaml.Node)

func (r *reader) require(n *yaml.Node, ok bool, format string, args ...any) {
	if !ok && r.err == nil {
		r.err = fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
	}
}

// expect returns n, or what it is an alias of, if that is of the given kind, and otherwise an empty node.
func (r *reader) expect(n *yaml.Node, kind yaml.Kind, what string) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	r.budget--
	r.require(n, r.budget > 0, "its aliases repeat too much")
	if r.require(n, n.Kind == kind || n.Tag == "!!null", "expected %s", what); r.err != nil || n.Tag == "!!null" {
		return new(yaml.Node)
	}
	return n
}

func (r *reader) pairs(n *yaml.Node, visit func(key string, at, value *yaml.Node)) {
	seen := make(map[string]bool)
	for pair := range slices.Chunk(r.expect(n, yaml.MappingNode, `"key: value" lines, with a space after each colon`).Content, 2) {
		key := r.text(pair[0])
		r.require(pair[0], !seen[key], "%.60q appears twice; each topic and group starts with a dash", key)
		seen[key] = true
		visit(key, pair[0], pair[1])
	}
}

func (r *reader) fields(n *yaml.Node, known fields) {
	r.pairs(n, func(key string, at, value *yaml.Node) {
		if read := known[key]; read != nil {
			read(value)
		} else {
			r.require(at, false, "unknown key %.60q; expected one of %s", key, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	})
}

func (r *reader) each(visit func(*yaml.Node)) func(*yaml.Node) {
	return func(n *yaml.Node) {
		for _, item := range r.expect(n, yaml.SequenceNode, "a list, each item starting with a dash").Content {
			visit(item)
		}
	}
}

func (r *reader) text(n *yaml.Node) string {
	return r.expect(n, yaml.ScalarNode, "a single value").Value
}

func (r *reader) names(n *yaml.Node) (names []string) {
	r.each(func(item *yaml.Node) { names = append(names, r.text(item)) })(n)
	r.require(n, len(names) > 0, "the list is empty; leave it out to mean every broker")
	return names
}

func (r *reader) number(n *yaml.Node) *int {
	value, err := strconv.Atoi(r.text(n))
	r.require(n, err == nil, "%.60q is not a whole number", r.text(n))
	return &value
}

func (r *reader) flag(n *yaml.Node) *bool {
	word := strings.ToLower(r.text(n))
	value := slices.Contains([]string{"true", "yes", "on"}, word)
	r.require(n, value || slices.Contains([]string{"false", "no", "off"}, word), "%.60q is neither true nor false", r.text(n))
	return &value
}

func (r *reader) attributes(n *yaml.Node) map[string]string {
	attributes := make(map[string]string)
	r.pairs(n, func(key string, at, value *yaml.Node) {
		r.require(at, value.Tag != "!!null", `the attribute has no value; "" removes it`)
		attributes[key] = r.text(value)
	})
	return attributes
}
