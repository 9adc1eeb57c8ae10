package grpcpeer

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

type Language string

const (
	Go     Language = "go"
	Java   Language = "java"
	Python Language = "python"
	Node   Language = "node"
)

// The tested releases. Go's is in go.mod, and Java's in package apache.
const pythonVersion, nodeVersion = "5.1.2", "1.0.8"

//go:embed drivers
var drivers embed.FS

func (l Language) command(ctx context.Context, home string) (*exec.Cmd, error) {
	sources, err := fs.Sub(drivers, "drivers")
	if err == nil {
		err = os.CopyFS(home, sources)
	}
	if err != nil {
		return nil, err
	}
	switch l {
	case Java:
		return javaCommand(ctx, home, sources)
	case Python:
		dir, err := apache.Cached(ctx, "apache-python-client-"+pythonVersion, func(out string) error {
			return run(ctx, "python3", "-m", "pip", "install", "--quiet", "--target", out, "rocketmq-python-client=="+pythonVersion)
		})
		cmd := exec.Command("python3", "driver.py")
		cmd.Env = append(os.Environ(), "PYTHONPATH="+dir)
		return cmd, err
	case Node:
		dir, err := apache.Cached(ctx, "apache-node-client-"+nodeVersion, func(out string) error {
			return run(ctx, "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", out, "rocketmq-client-nodejs@"+nodeVersion)
		})
		cmd := exec.Command("node", "driver.js")
		cmd.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(dir, "node_modules"))
		return cmd, err
	}
	program := filepath.Join(home, "driver.exe")
	return exec.Command(program), run(ctx, "go", "build", "-o", program, "github.com/rocketmqgo/rocketmq-go/interop/grpcpeer/golang")
}

func javaCommand(ctx context.Context, home string, sources fs.FS) (*exec.Cmd, error) {
	dist, err := apache.ResolveWithGRPCClient(ctx, apache.V5)
	if err != nil {
		return nil, err
	}
	classes, err := dist.Compile(ctx, sources)
	if err != nil {
		return nil, err
	}
	return dist.Command(apache.JVM{Home: home, Classes: classes, Main: "GrpcDriver"})
}

func run(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
