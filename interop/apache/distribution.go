// Package apache runs real Apache RocketMQ servers for tests and benchmarks. It needs a JDK
// (17 is tested) and Maven. Every listener is on a free loopback port.
package apache

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Version is a release of Apache RocketMQ on Maven Central.
type Version string

// The releases that the project is tested against.
const (
	V5 Version = "5.5.0"
	V4 Version = "4.9.7"
)

// Versions lists the tested releases, newest first.
func Versions() []Version { return []Version{V5, V4} }

// Major5 tells the 5.x releases from 4.9.
func (v Version) Major5() bool { return strings.HasPrefix(string(v), "5.") }

//go:embed Launcher.java
var launcherSource embed.FS

// Distribution is one release's servers, client and tools in the user's cache directory.
type Distribution struct {
	Version  Version
	dir      string
	launcher string
	first    []string // what precedes its own jars on the class path
}

// Resolve downloads a release with Maven, unless it is in the cache already.
func Resolve(ctx context.Context, v Version) (*Distribution, error) {
	return resolve(ctx, "apache", v, "namesrv", "broker", "tools", "client")
}

// GRPCClientVersion is the tested release of Apache's gRPC client for Java.
const GRPCClientVersion Version = "5.2.2"

// ResolveWithGRPCClient is Resolve with that client on the class path too. It comes first, for its own copy of the generated code.
func ResolveWithGRPCClient(ctx context.Context, v Version) (*Distribution, error) {
	client, err := resolve(ctx, "apache-grpc-client", GRPCClientVersion, "client-java")
	if err != nil {
		return nil, err
	}
	d, err := Resolve(ctx, v)
	if err == nil {
		d.first = []string{client.jars()}
	}
	return d, err
}

// resolve gives each name a class path of its own, since Maven picks other libraries for other parts.
func resolve(ctx context.Context, name string, v Version, parts ...string) (*Distribution, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	d := &Distribution{Version: v, dir: filepath.Join(cache, "rocketmq-go", name+"-"+string(v))}
	err = buildOnce(ctx, filepath.Join(d.dir, "lib"), func(out string) error {
		pom := filepath.Join(d.dir, "pom.xml")
		if err := os.WriteFile(pom, []byte(projectFile(v, parts)), 0o644); err != nil {
			return err
		}
		return runTool(ctx, "mvn", "--quiet", "--batch-mode", "--file", pom,
			"dependency:copy-dependencies", "-DoutputDirectory="+out)
	})
	if err == nil {
		d.launcher, err = d.Compile(ctx, launcherSource)
	}
	if err != nil {
		return nil, fmt.Errorf("resolve Apache RocketMQ %s: %w", v, err)
	}
	return d, nil
}

// Compile builds the top-level Java files of sources against the release and returns the
// directory of the classes, which is cached by the files' content.
func (d *Distribution) Compile(ctx context.Context, sources ...fs.FS) (string, error) {
	var names []string
	sum := sha256.New()
	for _, source := range sources {
		found, err := fs.Glob(source, "*.java")
		if err != nil {
			return "", err
		}
		for _, name := range found {
			text, err := fs.ReadFile(source, name)
			if err != nil {
				return "", err
			}
			fmt.Fprintf(sum, "%s %d %s", name, len(text), text)
		}
		names = append(names, found...)
	}
	classes := filepath.Join(d.dir, fmt.Sprintf("classes-%x", sum.Sum(nil)[:8]))
	return classes, buildOnce(ctx, classes, func(out string) error {
		for _, source := range sources {
			if err := os.CopyFS(out, source); err != nil {
				return err
			}
		}
		args := []string{"-J-XX:TieredStopAtLevel=1", "-proc:none", "-encoding", "UTF-8", "-cp", d.jars(), "-d", out}
		for _, name := range names {
			args = append(args, filepath.Join(out, name))
		}
		return runTool(ctx, "javac", args...)
	})
}

func (d *Distribution) jars() string {
	return strings.Join(append(slices.Clip(d.first), filepath.Join(d.dir, "lib", "*")), string(os.PathListSeparator))
}

func projectFile(v Version, parts []string) string {
	var dependencies strings.Builder
	for _, part := range parts {
		fmt.Fprintf(&dependencies, `
    <dependency><groupId>org.apache.rocketmq</groupId><artifactId>rocketmq-%s</artifactId><version>%s</version></dependency>`, part, v)
	}
	return `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rocketmq-go</groupId><artifactId>interop</artifactId><version>0</version>
  <dependencies>` + dependencies.String() + `
  </dependencies>
</project>
`
}

// buildOnce has build fill dir unless it exists. Several processes may ask at once, and an
// interrupted build leaves nothing that looks finished.
func buildOnce(ctx context.Context, dir string, build func(out string) error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := build(partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func runTool(ctx context.Context, name string, args ...string) error {
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("install a JDK and Maven: %w", err)
	}
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
