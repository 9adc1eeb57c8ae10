package examples

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestExamples runs every example. Each must succeed and print a match.
func TestExamples(t *testing.T) {
	want := map[string]string{
		"credentials":    "denied: true",
		"deduplicate":    "^charged o-1\ncharged o-2\n$",
		"delay":          `^"thank you" came after`,
		"ordered":        "(?s)o-1: paid, attempt 2.*o-1: shipped",
		"poller":         "(?s)audited closed.*replayed opened",
		"pop":            "(?s)encoded holiday.mov.*priority 3: password reset\npriority 2",
		"pull":           "offset 0: o-3",
		"push":           "booked on attempt 2",
		"push-batch":     "inserting 20 rows",
		"push-broadcast": "^after a start: prices changed\nafter a start: stock changed\n$",
		"push-control":   "(?s)^got the job sent during the pause.*ConsumeMessageThread_runners",
		"quickstart":     "received [0-9A-F]{32}: order 1",
		"request-reply":  "HELLO",
		"send":           "(?s)^stored in orders.*message 1 is in.*stored 10000",
		"tracing":        "(?s)handling request r-17.*delivery by billing: ok",
		"transaction":    `received "in stock"`,
	}
	program, names := buildAll(t)
	require.ElementsMatch(t, slices.Collect(maps.Keys(want)), names)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			var stderr bytes.Buffer
			example := exec.CommandContext(ctx, program)
			example.Dir, example.Stderr, example.Env = t.TempDir(), &stderr, append(os.Environ(), "EXAMPLE="+name)
			stdout, err := example.Output()
			require.NoError(t, err, "%s%s", stdout, &stderr)
			require.Regexp(t, want[name], string(stdout))
		})
	}
}

// buildAll makes one program that runs the example named by $EXAMPLE, because linking each takes longer than running all.
// An overlay turns every main package into a library for that.
func buildAll(t *testing.T) (program string, names []string) {
	scratch := t.TempDir()
	var overlay struct{ Replace map[string]string }
	overlay.Replace = make(map[string]string)
	replace := func(path string, source []byte) {
		overlay.Replace[path] = filepath.Join(scratch, fmt.Sprint(len(overlay.Replace), ".go"))
		require.NoError(t, os.WriteFile(overlay.Replace[path], source, 0o600))
	}
	mainPackage := regexp.MustCompile(`(?m)^package main\b`)
	var imports, cases strings.Builder
	files, err := filepath.Glob("*/*.go")
	require.NoError(t, err)
	for i, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		// A module of its own has its own tests.
		if _, err := os.Stat(filepath.Join(filepath.Dir(file), "go.mod")); err == nil || !mainPackage.Match(source) {
			continue
		}
		require.NotRegexp(t, `rocketmq-go/(examples|(.*/)?internal)/`, string(source), "%s would not build in another module", file)
		source = mainPackage.ReplaceAll(source, []byte("package example"))
		if bytes.Contains(source, []byte("\nfunc main()")) {
			name := filepath.Dir(file)
			names = append(names, name)
			source = append(source, "\nfunc RunExample() { main() }\n"...)
			fmt.Fprintf(&imports, "import e%d %q\n", i, "github.com/rocketmqgo/rocketmq-go/examples/"+name)
			fmt.Fprintf(&cases, "case %q: e%d.RunExample()\n", name, i)
		}
		replace(file, source)
	}
	replace(filepath.Join("all", "main.go"), fmt.Appendf(nil, "package main\nimport \"os\"\n%sfunc main() { switch os.Getenv(\"EXAMPLE\") {\n%s}}\n", &imports, &cases))

	text, err := json.Marshal(overlay)
	require.NoError(t, err)
	overlayFile, program := filepath.Join(scratch, "overlay.json"), filepath.Join(scratch, "examples.exe")
	require.NoError(t, os.WriteFile(overlayFile, text, 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-overlay", overlayFile, "-o", program, "./all").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program, names
}
