package peer

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

//go:embed java
var javaSources embed.FS

// StartJava starts a driver of Apache's Java client and mqadmin. Connections that ask for TLS trust
// the authority of certs and present its certificate; certs may be nil if none does.
func StartJava(ctx context.Context, version apache.Version, certs *testcert.Set) (*Peer, error) {
	dist, err := apache.Resolve(ctx, version)
	if err != nil {
		return nil, err
	}
	classes, err := compileDriver(ctx, dist)
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", "java-peer-")
	if err != nil {
		return nil, err
	}
	jvm := apache.JVM{Home: home, Classes: classes, Main: "Driver"}
	if certs != nil {
		jvm.TLS = &apache.TLS{Certs: certs, Mutual: true}
	}
	cmd, err := dist.Command(jvm)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	return start(ctx, "java-"+string(version), home, cmd)
}

func compileDriver(ctx context.Context, dist *apache.Distribution) (string, error) {
	release := "java/v4"
	if dist.Version.Major5() {
		release = "java/v5"
	}
	common, err := fs.Sub(javaSources, "java/common")
	if err != nil {
		return "", err
	}
	specific, err := fs.Sub(javaSources, release)
	if err != nil {
		return "", err
	}
	return dist.Compile(ctx, common, specific)
}

// StartClientGo builds and starts a driver of rocketmq-client-go. That client keeps global state and
// writes under the home directory, so it too gets a process of its own. The working directory must be
// inside this module.
func StartClientGo(ctx context.Context) (*Peer, error) {
	home, err := os.MkdirTemp("", "client-go-peer-")
	if err != nil {
		return nil, err
	}
	program := filepath.Join(home, "clientgo.exe")
	build := exec.CommandContext(ctx, "go", "build", "-o", program, "github.com/rocketmqgo/rocketmq-go/interop/peer/clientgo")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, errors.Join(fmt.Errorf("build the rocketmq-client-go driver: %w\n%s", err, out), os.RemoveAll(home))
	}
	cmd := exec.Command(program)
	cmd.Dir = home
	cmd.Env = append(os.Environ(), "HOME="+home, "NAMESRV_ADDR=", "ROCKETMQ_GO_LOG_LEVEL=error")
	return start(ctx, "client-go", home, cmd)
}
