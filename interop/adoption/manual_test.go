package adoption

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// surroundings declares what the manual's fragments take from the code around them.
const surroundings = `
var (
	ctx     context.Context
	t       *testing.T
	err     error
	client  *rocketmq.Client
	cluster *rmqtest.Cluster
	p       *producer.DefaultProducer
	push    *consumer.PushConsumer
	pop     *consumer.PopConsumer
	store   consumer.DedupStore
	encode  consumer.Handler
	body    []byte
	events  [][]byte
	roots   *x509.CertPool
	own     []tls.Certificate

	addr, accessKey, secretKey, secret string

	audit      func(*rocketmq.Delivery)
	charge     func(context.Context, []byte) error
	done       func(producer.Result, error)
	runBilling func(context.Context, *rocketmq.Client)
)
`

func pages(t *testing.T) map[string]string {
	files, err := filepath.Glob(rootDir + "/docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, file := range append(files, rootDir+"/README.md") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		texts[file] = string(text)
	}
	return texts
}

func TestTheManualsCodeCompiles(t *testing.T) {
	t.Parallel()
	c, blocks := compile(t), 0
	require.NotEmpty(t, c.faults("client.NoSuchMethod()"), "the check must be able to fail")
	for page, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindAllStringSubmatch(text, -1) {
			blocks++
			assert.Empty(t, c.faults(block[1]), "%s:\n%s", page, block[1])
		}
	}
	require.Positive(t, blocks)
}

// faults type-checks a program as it is. Declarations or statements get their imports and surroundings, and may leave names unused.
func (c compiled) faults(code string) (faults []error) {
	fragment := !regexp.MustCompile(`(?m)^package \w+$`).MatchString(code)
	if fragment {
		code = c.complete(code)
	}
	file, err := parser.ParseFile(c.files, "block.go", code, 0)
	if err != nil {
		return []error{err}
	}
	config := types.Config{Importer: c, Error: func(err error) {
		if !fragment || !strings.HasSuffix(err.Error(), "and not used") && !strings.Contains(err.Error(), "declared and not used") {
			faults = append(faults, err)
		}
	}}
	_, _ = config.Check("block", c.files, []*ast.File{file}, nil) // every fault went to config.Error
	return faults
}

func (c compiled) complete(fragment string) string {
	fragment = regexp.MustCompile(`(?m)^import ".*\n`).ReplaceAllString(fragment, "")
	if !regexp.MustCompile(`(?m)^(func|type) `).MatchString(fragment) {
		fragment = "func _() error {\n" + fragment + "\nreturn nil\n}"
	}
	fragment += surroundings
	var imports []string
	for _, match := range regexp.MustCompile(`\b([a-z][a-z0-9]*)\.[A-Z]`).FindAllStringSubmatch(fragment, -1) {
		name := match[1]
		if path := c.byName[name]; path != "" && !regexp.MustCompile(`(?m)^\t`+name+` `).MatchString(surroundings) {
			imports = append(imports, fmt.Sprintf("import %s %q\n", name, path))
		}
	}
	slices.Sort(imports)
	return "package block\n" + strings.Join(slices.Compact(imports), "") + fragment
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	texts := pages(t)
	for page, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && link[2] != "" {
				heading := `(?im)^#+ ` + strings.ReplaceAll(link[2], "-", `\W+`) + `\W*$`
				assert.True(t, regexp.MustCompile(heading).MatchString(strings.ReplaceAll(texts[target], "`", "")), "%s links to %s", page, link[0])
			}
		}
		if name := filepath.Base(page); name != "README.md" {
			assert.True(t, strings.Contains(texts[rootDir+"/README.md"], "(docs/"+name+")"), "the README does not list %s", name)
		}
	}
}
