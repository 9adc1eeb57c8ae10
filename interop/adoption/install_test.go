package adoption

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
)

// These tests install the last commit, not the working tree. Each has a module cache of its own, which it fills from the usual one.

func TestLongInstallFromGit(t *testing.T) {
	testbed.Long(t)
	repository, err := filepath.Abs(rootDir)
	require.NoError(t, err)
	commit := strings.TrimSpace(command(t, rootDir, nil, "git", "rev-parse", "HEAD"))
	install(t, commit, "", "GOPRIVATE="+rootModule, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+filepath.ToSlash(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+rootModule)
}

func TestLongInstallFromModuleZips(t *testing.T) {
	testbed.Long(t)
	const version = "v0.99.0"
	proxy, tree := t.TempDir(), t.TempDir()
	command(t, rootDir, nil, "git", "clone", "--quiet", ".", tree)
	for _, dir := range moduleDirs(t) {
		dir = filepath.Join(tree, strings.TrimPrefix(dir, rootDir))
		manifest, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		require.NoError(t, err)
		parsed, err := modfile.Parse("go.mod", manifest, nil)
		require.NoError(t, err)
		publish(t, proxy, module.Version{Path: parsed.Module.Mod.Path, Version: version}, dir, manifest)
		publishRequiredSDK(t, proxy, parsed)
	}
	env := install(t, version, "file://"+filepath.ToSlash(proxy)+",")
	for _, dir := range moduleDirs(t) {
		if dir != rootDir { // Without its replacement, a module's tests run on the SDK that it requires.
			dir = filepath.Join(tree, strings.TrimPrefix(dir, rootDir))
			command(t, dir, env, "go", "mod", "edit", "-dropreplace", rootModule)
			command(t, dir, env, "go", "test", "-parallel", "6", "./...")
		}
	}
}

// publishRequiredSDK publishes the commit that a module's go.mod names, if it names one.
func publishRequiredSDK(t *testing.T, proxy string, parsed *modfile.File) {
	for _, required := range parsed.Require {
		if required.Mod.Path != rootModule {
			continue
		}
		revision, err := module.PseudoVersionRev(required.Mod.Version)
		if err != nil {
			revision = required.Mod.Version // a tag
		}
		tree := t.TempDir()
		command(t, rootDir, nil, "git", "clone", "--quiet", "--no-checkout", ".", tree)
		command(t, tree, nil, "git", "checkout", "--quiet", revision)
		manifest, err := os.ReadFile(filepath.Join(tree, "go.mod"))
		require.NoError(t, err)
		publish(t, proxy, required.Mod, tree, manifest)
	}
}

func publish(t *testing.T, proxy string, m module.Version, dir string, manifest []byte) {
	base := filepath.Join(proxy, m.Path, "@v", m.Version)
	require.NoError(t, os.MkdirAll(filepath.Dir(base), 0o755))
	require.NoError(t, os.WriteFile(base+".mod", manifest, 0o644))
	require.NoError(t, os.WriteFile(base+".info", fmt.Appendf(nil, `{"Version":%q}`, m.Version), 0o644))
	list, err := os.OpenFile(filepath.Join(filepath.Dir(base), "list"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	require.NoError(t, err)
	_, err = fmt.Fprintln(list, m.Version)
	require.NoError(t, errors.Join(err, list.Close()))
	archive, err := os.Create(base + ".zip")
	require.NoError(t, err)
	require.NoError(t, zip.CreateFromDir(archive, m, dir))
	require.NoError(t, archive.Close())
}

// install does what a user does: gets each module into a new one, builds on it, and installs the program.
// It returns that user's environment.
func install(t *testing.T, version, firstProxy string, env ...string) []string {
	usual := strings.Fields(command(t, rootDir, nil, "go", "env", "GOMODCACHE", "GOPROXY"))
	bin := t.TempDir()
	env = append(env, "GOMODCACHE="+t.TempDir(), "GOBIN="+bin, "GOWORK=off", "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath -mod=mod",
		"GOPROXY="+firstProxy+"file://"+filepath.ToSlash(usual[0])+"/cache/download,"+usual[1])
	for _, dir := range moduleDirs(t) {
		path, user := rootModule+filepath.ToSlash(strings.TrimPrefix(dir, rootDir)), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(user, "main.go"), fmt.Appendf(nil, "package main\nimport _ %q\nfunc main() {}\n", path), 0o644))
		command(t, user, env, "go", "mod", "init", "example.com/user")
		command(t, user, env, "go", "get", path+"@"+version)
		command(t, user, env, "go", "build", "-o", os.DevNull, ".")
	}
	command(t, bin, env, "go", "install", rootModule+"/cmd/rmq@"+version)
	assert.Regexp(t, `^rmq version v0\.\S+\n$`, command(t, bin, nil, filepath.Join(bin, "rmq"), "version"))
	return env
}

func TestLongTheProgramBuildsForEveryPlatform(t *testing.T) {
	testbed.Long(t)
	for _, system := range []string{"linux", "darwin", "windows"} {
		for _, arch := range []string{"amd64", "arm64"} {
			command(t, rootDir, []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}, "go", "build", "-o", os.DevNull, "./cmd/rmq")
		}
	}
}

// One lookup of methods by reflection, in any dependency, makes the linker keep every exported method: 4 MB of program and 2 of idle memory.
// The tag, which releases have too, leaves out gRPC's debugging pages, whose templates make such lookups.
func TestLongTheProgramHasNoUnusedMethods(t *testing.T) {
	testbed.Long(t)
	program := filepath.Join(t.TempDir(), "rmq")
	command(t, rootDir, nil, "go", "build", "-tags", "grpcnotrace", "-o", program, "./cmd/rmq")
	symbols := command(t, rootDir, nil, "go", "tool", "nm", program)
	assert.True(t, strings.Contains(symbols, "cobra.(*Command).ExecuteC"))
	assert.False(t, strings.Contains(symbols, "cobra.(*Command).SetUsageTemplate"), "see go build -ldflags=-dumpdep, at the first ReflectMethod")
}

// A replacement applies only inside its own module, so users get the version that is required.
func TestModulesNeedNoReplacementToInstall(t *testing.T) {
	t.Parallel()
	for _, dir := range moduleDirs(t) {
		manifest, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		require.NoError(t, err)
		parsed, err := modfile.Parse("go.mod", manifest, nil)
		require.NoError(t, err)
		assert.False(t, dir == rootDir && len(parsed.Replace) > 0, "go install refuses a module with replacements")
		for _, required := range parsed.Require {
			if required.Mod.Path == rootModule {
				assert.NotRegexp(t, `^v0\.0\.0(-00010101000000-0+)?$`, required.Mod.Version, "%s requires a version that does not exist", dir)
			}
		}
	}
}
