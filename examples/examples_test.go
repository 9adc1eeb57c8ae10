package examples

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestExamples runs every example. Each must succeed and print something, and those listed must print a match.
func TestExamples(t *testing.T) {
	want := map[string]string{
		"quickstart":      "received [0-9A-F]{32}: order 1",
		"send-async":      "stored 10000",
		"send-compressed": "received 12000 bytes",
		"send-idempotent": "offset: 0",
		"send-priority":   "priority 3 -> jobs/broker-a/3",
		"transaction":     `received "in stock"`,
		"request-reply":   "HELLO",
		"client-hooks":    "handling request r-17",
		"message-trace":   "delivery by demo: ok",
	}
	program, names := buildAll(t)
	for name := range want {
		require.Contains(t, names, name)
	}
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
			require.NotEmpty(t, stdout)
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
