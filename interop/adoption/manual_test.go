package adoption

import (
	"cmp"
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
	adm     *admin.Admin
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
	for _, file := range append(files, rootDir+"/README.md", rootDir+"/README.zh-CN.md") {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		texts[file] = string(text)
	}
	return texts
}

func goBlocks(page string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?ms)^```go\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// fileName returns the name that a block's first line gives it, if any.
func fileName(block string) string {
	return strings.TrimPrefix(regexp.MustCompile(`^// \w+\.go\b`).FindString(block), "// ")
}

func TestTheTutorialsServicePassesItsTestInEachLanguage(t *testing.T) {
	t.Parallel()
	texts, dir := pages(t), t.TempDir()
	english, chinese := goBlocks(texts[rootDir+"/docs/tutorial.md"]), goBlocks(texts[rootDir+"/docs/tutorial.zh-CN.md"])
	require.Len(t, chinese, len(english))
	comments := regexp.MustCompile(`// .*`)
	for i, block := range english {
		require.Equal(t, fileName(block), fileName(chinese[i]))
		require.Equal(t, comments.ReplaceAllString(block, ""), comments.ReplaceAllString(chinese[i], ""))
		require.NoError(t, os.WriteFile(filepath.Join(dir, fileName(block)), []byte(block), 0o644))
	}
	root, err := filepath.Abs(rootDir)
	require.NoError(t, err)
	command(t, dir, nil, "go", "mod", "init", "example.com/shop")
	command(t, dir, nil, "go", "work", "init", ".", root)
	require.Contains(t, command(t, dir, []string{"GOFLAGS="}, "go", "test", "-v"), "--- PASS: Test")
}

// otherClients gives the packages of a fragment whose first line names another client.
var otherClients = map[string]map[string]string{
	"// rocketmq-client-go":   {"rocketmq": clientGo, "consumer": clientGo + "/consumer", "producer": clientGo + "/producer", "primitive": clientGo + "/primitive"},
	"// Apache's gRPC client": {"golang": grpcClient, "credentials": grpcClient + "/credentials"},
}

const otherSurroundings = `
var (
	ctx    context.Context
	addr   string
	body   []byte
	charge func(context.Context, []byte) error
)
`

func TestTheManualsCodeCompiles(t *testing.T) {
	t.Parallel()
	c, blocks := compile(t), 0
	require.NotEmpty(t, c.faults("client.NoSuchMethod()"), "the check must be able to fail")
	for page, text := range pages(t) {
		for _, block := range goBlocks(text) {
			if blocks++; fileName(block) == "" { // The tutorial's test builds the files.
				assert.Empty(t, c.faults(block), "%s:\n%s", page, block)
			}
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
	firstLine, _, _ := strings.Cut(fragment, "\n")
	other, around := otherClients[firstLine], surroundings
	if other != nil {
		around = otherSurroundings
	}
	fragment = regexp.MustCompile(`(?m)^import ".*\n`).ReplaceAllString(fragment, "")
	if !regexp.MustCompile(`(?m)^(func|type) `).MatchString(fragment) {
		fragment = "func _() error {\n" + fragment + "\nreturn nil\n}"
	}
	fragment += around
	var imports []string
	for _, match := range regexp.MustCompile(`\b([a-z][a-z0-9]*)\.[A-Z]`).FindAllStringSubmatch(fragment, -1) {
		name := match[1]
		if path := cmp.Or(other[name], c.byName[name]); path != "" && !regexp.MustCompile(`(?m)^\t`+name+` `).MatchString(around) {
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
				assert.True(t, regexp.MustCompile(heading).MatchString(strings.NewReplacer("`", "", "'", "").Replace(texts[target])), "%s links to %s", page, link[0])
			}
		}
		if name := filepath.Base(page); !strings.HasPrefix(name, "README") {
			assert.True(t, strings.Contains(texts[rootDir+"/README.md"], "(docs/"+name+")"), "the README does not list %s", name)
		}
	}
}

func TestMigratingNamesEveryOptionOfTheOtherGoClients(t *testing.T) {
	t.Parallel()
	c, page, options := compile(t), pages(t)[rootDir+"/docs/migrating.md"], 0
	for _, path := range []string{clientGo + "/consumer", clientGo + "/producer", clientGo + "/admin", grpcClient} {
		other, err := c.Import(path)
		require.NoError(t, err)
		for _, name := range other.Scope().Names() {
			if strings.HasPrefix(name, "With") {
				options++
				assert.True(t, strings.Contains(page, "`"+name+"`"), "%s.%s", path, name)
			}
		}
	}
	require.Greater(t, options, 80)
}
