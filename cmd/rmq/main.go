// Command rmq runs a RocketMQ NameServer and broker, and works with any RocketMQ cluster.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run executes one command line and returns the exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:               "rmq",
		PersistentPreRunE: refuseMisplacedURL,
		Short:             "Run a RocketMQ NameServer and broker, and work with any RocketMQ cluster",
		Example:           "  rmq dev\n  rmq send orders hello\n  rmq consume orders --from first",
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	addCommands(root)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "rmq:", terminal.SafeLines(strings.TrimPrefix(err.Error(), "rocketmq: ")))
		return 1
	}
	return 0
}

// release is set by the linker, in builds that go install does not make.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return release
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of rmq",
		Example: "  rmq version",
		Args:    cobra.NoArgs,
		Run:     func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "rmq version", version()) },
	}
}
