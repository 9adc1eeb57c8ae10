package adoption

import (
	"cmp"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	rootModule = "github.com/rocketmqgo/rocketmq-go"
	rootDir    = "../.."

	clientGo   = "github.com/apache/rocketmq-client-go/v2"
	grpcClient = "github.com/apache/rocketmq-clients/golang/v5"
)

// command returns the standard output of a command that must succeed.
func command(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s %q: %s", name, args, &stderr)
	return string(out)
}

// moduleDirs returns the directories of the modules that users install.
func moduleDirs(t *testing.T) []string {
	contrib, err := filepath.Glob(rootDir + "/contrib/*/go.mod")
	require.NoError(t, err)
	dirs := []string{rootDir}
	for _, file := range contrib {
		dirs = append(dirs, filepath.Dir(file))
	}
	return dirs
}

// compiled is the type information of the installable modules and of everything that they import.
type compiled struct {
	types.Importer
	files *token.FileSet
	// public lists the packages that users can import.
	public []string
	// byName gives the import path that a package's name stands for. This project's packages win.
	byName map[string]string
}

func compile(t *testing.T) compiled {
	c := compiled{files: token.NewFileSet(), byName: map[string]string{}}
	exports := map[string]string{}
	for _, dir := range moduleDirs(t) {
		for line := range strings.Lines(command(t, dir, nil, "go", "list", "-deps", "-export", "-f", "{{.ImportPath}}\t{{.Name}}\t{{.Export}}", "./...", "testing/synctest")) {
			fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
			path, name, export := fields[0], fields[1], fields[2]
			if _, seen := exports[path]; seen || name == "main" {
				continue
			}
			exports[path] = export
			ours, internal := strings.HasPrefix(path, rootModule), strings.Contains(path, "internal/")
			if ours && !internal && !strings.Contains(path, "/examples") {
				c.public = append(c.public, path)
				c.byName[name] = path
			} else if c.byName[name] == "" && (!internal || name == "testbed") {
				c.byName[name] = path
			}
		}
	}
	for line := range strings.Lines(command(t, ".", nil, "go", "list", "-deps", "-export", "-f", "{{.ImportPath}}\t{{.Export}}", clientGo, clientGo+"/admin", grpcClient)) {
		path, export, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		exports[path] = cmp.Or(exports[path], export)
	}
	c.Importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("no module of this project depends on %s", path)
		}
		return os.Open(exports[path])
	})
	return c
}
