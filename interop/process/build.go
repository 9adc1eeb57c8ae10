package process

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// BuildRmq compiles the program to path. The working directory must be in the interop module.
func BuildRmq(ctx context.Context, path string) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/rocketmqgo/rocketmq-go").Output()
	if err != nil {
		return fmt.Errorf("find the repository from the working directory: %w", err)
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", path, "./cmd/rmq")
	build.Dir = strings.TrimSpace(string(root))
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build rmq: %w\n%s", err, out)
	}
	return nil
}
