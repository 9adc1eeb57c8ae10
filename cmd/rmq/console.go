package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/layoutfile"
	"github.com/rocketmqgo/rocketmq-go/internal/console"
)

const (
	defaultConsoleAddr      = "127.0.0.1:9880"
	consolePasswordVariable = "ROCKETMQ_CONSOLE_PASSWORD"
)

// consoleFlags are those that rmq console and rmq dev share. The latter puts a prefix before each.
type consoleFlags struct {
	prefix                           string
	listen, passwordFile, traceTopic string
	readOnly                         bool
}

func (f *consoleFlags) add(flags *pflag.FlagSet, listenUsage string) {
	flags.StringVar(&f.listen, f.prefix+"listen", defaultConsoleAddr, listenUsage)
	flags.StringVar(&f.passwordFile, f.prefix+"password-file", "", "`file` with the console's password, which it needs beyond loopback (default $"+consolePasswordVariable+")")
	flags.StringVar(&f.traceTopic, f.prefix+"trace-topic", "", "`topic` in which the console looks for traces (default RMQ_SYS_TRACE_TOPIC)")
	flags.BoolVar(&f.readOnly, f.prefix+"read-only", false, "make the console refuse every change")
}

func (f *consoleFlags) config() (console.Config, error) {
	config := console.Config{Password: os.Getenv(consolePasswordVariable), TraceTopic: f.traceTopic, ReadOnly: f.readOnly, WriteLayout: layoutfile.Write}
	if f.passwordFile == "" {
		return config, nil
	}
	file, err := os.Open(f.passwordFile)
	if err != nil {
		return config, err
	}
	defer file.Close()
	config.Password, err = readPassword(file, f.passwordFile)
	return config, err
}

func (f *consoleFlags) howToSetPassword() string {
	return fmt.Sprintf("set %s or --%spassword-file", consolePasswordVariable, f.prefix)
}

// start serves the console, and says where.
func (f *consoleFlags) start(cmd *cobra.Command, config console.Config) (*console.Server, error) {
	server, err := console.Start(f.listen, config)
	if errors.Is(err, console.ErrNeedsPassword) {
		return nil, fmt.Errorf("%w: %s", err, f.howToSetPassword())
	} else if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	if server.Exposed() {
		fmt.Fprintln(cmd.ErrOrStderr(), "rmq: the console speaks plain HTTP, so put a TLS proxy before it unless you trust the network")
	}
	fmt.Fprintln(cmd.OutOrStdout(), "Console    ", server.URL())
	return server, nil
}

func closeConsole(server *console.Server) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return server.Close(ctx)
}

func newConsoleCommand() *cobra.Command {
	var (
		flags   consoleFlags
		cluster connection
	)
	cmd := &cobra.Command{
		Use: "console", Short: "Serve the web console for any cluster", Args: cobra.NoArgs,
		Example: exampleText([]string{"rmq console -n ns1:9876", "rmq console -n ns1:9876 --listen :9880 --password-file secret.txt --read-only"}),
	}
	cluster.addFlags(cmd.Flags())
	flags.add(cmd.Flags(), "`host:port` to listen on")
	cmd.RunE = func(*cobra.Command, []string) error {
		config, err := flags.config()
		if err != nil {
			return err
		}
		config.NameServer = addressesIn(cluster.address())
		config.Connect = func() (*rocketmq.Client, error) { return cluster.newClient(cmd.ErrOrStderr()) }
		// Bad flags fail here. A cluster that is down does not: the pages say so until it is back.
		trial, err := cluster.newClient(cmd.ErrOrStderr(), rocketmq.WithHooksFor(func(client rocketmq.ClientInfo) (rocketmq.Hooks, error) {
			config.Namespace = client.Namespace // The URL may give it.
			return rocketmq.Hooks{}, nil
		}))
		if err != nil {
			return err
		}
		_ = trial.Close(cmd.Context()) // it has done nothing
		server, err := flags.start(cmd, config)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Ready. Stop with Ctrl-C.")
		<-cmd.Context().Done()
		return closeConsole(server)
	}
	return cmd
}
