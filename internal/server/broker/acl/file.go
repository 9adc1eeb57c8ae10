package acl

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/yamltext"
)

// FileName is what Apache calls the file that Load reads.
const FileName = "plain_acl.yml"

const maxFileSize = 16 << 20

// Load reads a plain_acl.yml. See Parse.
func Load(path string) (*Policy, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the accounts: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read the accounts: %w", err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: over %d bytes, too large for a list of accounts", path, maxFileSize)
	}
	return Parse(path, data)
}

// Parse reads the text of a plain_acl.yml. An unknown key is an error, because a
// misspelt one could drop a denial. Errors give the line and never hold a secret.
func Parse(name string, data []byte) (*Policy, error) {
	root, err := yamltext.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := fileReader{name: name}
	set := &accountSet{accounts: make(map[string]*account)}
	if root != nil {
		r.mapping(root, map[string]func(*yaml.Node){
			"globalWhiteRemoteAddresses": func(n *yaml.Node) {
				for _, item := range r.list(n) {
					set.trusted = append(set.trusted, r.addresses(item)...)
				}
			},
			"accounts": func(n *yaml.Node) {
				for _, item := range r.list(n) {
					r.check(item, set.add(r.account(item)))
				}
			},
			"dataVersion": func(*yaml.Node) {}, // Apache's broker writes it
		})
	}
	if r.err == nil && len(set.accounts) == 0 && len(set.trusted) == 0 {
		return nil, fmt.Errorf("%s: no accounts, so every request would be refused", name)
	}
	if r.err != nil {
		return nil, r.err
	}
	return policyOf(set), nil
}

// fileReader walks the YAML nodes and keeps the first error. Decoding into structs would quote values in errors.
type fileReader struct {
	name string
	err  error
}

func (r *fileReader) check(n *yaml.Node, err error) {
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s:%d: %w", r.name, n.Line, err)
	}
}

// expect returns n, or what it is an alias of, if that is of the given kind, and otherwise an empty node.
func (r *fileReader) expect(n *yaml.Node, kind yaml.Kind, what string) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Tag != "!!null" && n.Kind != kind {
		r.check(n, errors.New("expected "+what))
	}
	if n.Tag == "!!null" || r.err != nil {
		return new(yaml.Node)
	}
	return n
}

func (r *fileReader) text(n *yaml.Node) string {
	return r.expect(n, yaml.ScalarNode, "a single value").Value
}

func (r *fileReader) list(n *yaml.Node) []*yaml.Node {
	return r.expect(n, yaml.SequenceNode, "a list, each item starting with -").Content
}

func (r *fileReader) mapping(n *yaml.Node, fields map[string]func(*yaml.Node)) {
	var seen []string
	for pair := range slices.Chunk(r.expect(n, yaml.MappingNode, "key: value lines, with a space after each colon").Content, 2) {
		key := r.text(pair[0])
		read, known := fields[key]
		switch {
		case !known:
			// The key is not quoted: "secretKey:abc" without its space is a key too.
			r.check(pair[0], fmt.Errorf("unknown key: expected one of %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", ")))
		case slices.Contains(seen, key):
			r.check(pair[0], fmt.Errorf("%s appears twice: start each account with -", key))
		default:
			seen = append(seen, key)
			read(pair[1])
		}
	}
}

func (r *fileReader) account(n *yaml.Node) *account {
	a := new(account)
	r.mapping(n, map[string]func(*yaml.Node){
		"accessKey":          func(n *yaml.Node) { a.AccessKey = r.text(n) },
		"secretKey":          func(n *yaml.Node) { a.SecretKey = r.text(n) },
		"whiteRemoteAddress": func(n *yaml.Node) { a.trusted = r.addresses(n) },
		"defaultTopicPerm":   func(n *yaml.Node) { a.DefaultTopic = r.right(n, r.text(n)) },
		"defaultGroupPerm":   func(n *yaml.Node) { a.DefaultGroup = r.right(n, r.text(n)) },
		"topicPerms":         func(n *yaml.Node) { a.Topics = r.rights(n) },
		"groupPerms":         func(n *yaml.Node) { a.Groups = r.rights(n) },
		"admin": func(n *yaml.Node) {
			if r.text(n) != "" && n.Decode(&a.Admin) != nil {
				r.check(n, errors.New("admin is true or false, without quotes"))
			}
		},
	})
	return a
}

func (r *fileReader) addresses(n *yaml.Node) addressList {
	list, err := parseAddresses(r.text(n))
	r.check(n, err)
	return list
}

func (r *fileReader) rights(n *yaml.Node) map[string]Right {
	rights := make(map[string]Right)
	for _, item := range r.list(n) {
		name, right, found := strings.Cut(r.text(item), "=")
		name = strings.TrimSpace(name)
		if _, twice := rights[name]; twice {
			r.check(item, fmt.Errorf("%q is listed twice", name))
		} else if !found || name == "" || strings.ContainsAny(name, "* ") {
			r.check(item, errors.New("expected one whole name and its right, such as orders=PUB|SUB"))
		}
		rights[name] = r.right(item, right)
	}
	return rights
}

func (r *fileReader) right(n *yaml.Node, text string) Right {
	switch strings.ToUpper(strings.Join(strings.Fields(text), "")) {
	case "", "DENY":
	case "PUB":
		return Pub
	case "SUB":
		return Sub
	case "PUB|SUB", "SUB|PUB":
		return Pub | Sub
	default:
		r.check(n, errors.New("a right is PUB, SUB, PUB|SUB or DENY"))
	}
	return Deny
}
