package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	defaultNameServerAddr = "127.0.0.1:9876"
	defaultBrokerAddr     = "127.0.0.1:10911"
)

func newDevCommand() *cobra.Command {
	c := newServerCommand("dev", "Run a NameServer and a broker in one process", devserver.Start)
	c.setting("namesrv-listen", "", defaultNameServerAddr, "`host:port` of the NameServer", devserver.WithNameServerListen)
	c.setting("broker-listen", "", defaultBrokerAddr, "`host:port` of the broker", devserver.WithBrokerListen)
	c.brokerSettings()
	c.Flags().IntVar(&c.replicas, "replicas", 1, "run the broker as a replica group of `3`, on consecutive ports")
	c.addGRPC(defaultGRPCAddr)
	addDevConsole(c)
	c.Example = "  rmq dev\n  rmq dev --replicas 3\n  rmq dev --data ./mq --flush sync\n  rmq dev --config broker.conf"
	return c.Command
}

func newNameServerCommand() *cobra.Command {
	c := newServerCommand("namesrv", "Run a NameServer", devserver.StartNameServer)
	c.setting("listen", "", defaultNameServerAddr, "`host:port` to listen on", devserver.WithNameServerListen)
	c.Example = "  rmq namesrv --listen 10.0.0.1:9876"
	return c.Command
}

func newBrokerCommand() *cobra.Command {
	c := newServerCommand("broker", "Run a broker that registers with NameServers", devserver.StartBroker)
	c.setting("listen", "", defaultBrokerAddr, "`host:port` to listen on", devserver.WithBrokerListen)
	c.setting("namesrv", "n", cmp.Or(addressesIn(os.Getenv("NAMESRV_ADDR")), defaultNameServerAddr), "`addresses` of the NameServers, separated by ; or ,",
		func(list string) devserver.Option { return devserver.WithSetting("namesrvAddr", list) })
	c.brokerSettings()
	c.addGRPC("off")
	addBrokerMetrics(c)
	c.Example = "  rmq broker --config broker.conf\n  rmq broker -n 'ns1:9876;ns2:9876' --data /var/lib/rmq"
	return c.Command
}

// serverCommand runs servers until it is signalled. A flag that is given beats the configuration file, which beats a flag's default.
type serverCommand struct {
	*cobra.Command
	start    func(context.Context, ...devserver.Option) (*devserver.Server, error)
	settings []flagSetting
	// beside, if set, starts what is served along with the servers. stop may be nil.
	beside func(*devserver.Server) (stop func() error, err error)

	configFile, logLevel string
	grpcListen           string
	replicas             int
}

type flagSetting struct {
	name   string
	value  *string
	option func(value string) devserver.Option
}

func newServerCommand(name, short string, start func(context.Context, ...devserver.Option) (*devserver.Server, error)) *serverCommand {
	c := &serverCommand{start: start}
	c.Command = &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return c.serve() }}
	c.Flags().StringVarP(&c.configFile, "config", "c", "", "`file` with the keys of Apache's broker.conf")
	c.Flags().StringVar(&c.logLevel, "log-level", "warning", "least `level` to log: debug, info, warning or error")
	c.setting("data", "", defaultDataDir(name), "`directory` for the data", devserver.WithDataDir)
	return c
}

func defaultDataDir(command string) string {
	home, _ := os.UserHomeDir() // without one, the working directory serves
	return filepath.Join(home, ".rmq", command)
}

func (c *serverCommand) setting(name, shorthand, value, usage string, option func(string) devserver.Option) {
	c.settings = append(c.settings, flagSetting{name, c.Flags().StringP(name, shorthand, value, usage), option})
}

func (c *serverCommand) brokerSettings() {
	c.addAddressFlags()
	mode := flushFlag("async")
	c.Flags().Var(&mode, "flush", "acknowledge a send once the system has it (async) or the disk has it (sync)")
	c.settings = append(c.settings, flagSetting{"flush", (*string)(&mode), func(mode string) devserver.Option {
		return devserver.WithSetting("flushDiskType", mode+"_flush")
	}})
}

type flushFlag string

func (f *flushFlag) String() string { return string(*f) }
func (f *flushFlag) Type() string   { return "async|sync" }

func (f *flushFlag) Set(mode string) error {
	if mode != "async" && mode != "sync" {
		return errors.New("use async or sync")
	}
	*f = flushFlag(mode)
	return nil
}

func (c *serverCommand) options() ([]devserver.Option, error) {
	level, err := logrus.ParseLevel(c.logLevel)
	if err != nil {
		return nil, fmt.Errorf("--log-level is debug, info, warning or error, not %q", c.logLevel)
	}
	log := newLogger(c.ErrOrStderr(), level, true)
	options := []devserver.Option{devserver.WithLogger(log)}
	given := c.advertisement()
	for _, s := range c.settings {
		switch {
		case c.Flags().Changed(s.name):
			given = append(given, s.option(*s.value))
		case s.name == "data" && c.needsTemporaryDir(*s.value):
			log.Warnf("cannot create %s, so the data is temporary and goes when rmq stops: use --data to keep it", *s.value)
		default:
			options = append(options, s.option(*s.value))
		}
	}
	if c.Flags().Changed("replicas") {
		given = append(given, devserver.WithReplicas(c.replicas))
	}
	if c.Flags().Changed("config") {
		options = append(options, devserver.WithConfigFile(c.configFile))
	}
	return append(options, given...), nil
}

// needsTemporaryDir lets a bare rmq dev start where the home directory is unwritable, as in many containers.
func (c *serverCommand) needsTemporaryDir(dataDir string) bool {
	return c.Name() == "dev" && !c.Flags().Changed("config") && !c.Flags().Changed("flush") && os.MkdirAll(dataDir, 0o700) != nil
}

func (c *serverCommand) serve() error {
	options, err := c.options()
	if err != nil {
		return err
	}
	ctx := c.Context()
	srv, err := c.start(ctx, options...)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil // asked to stop while starting
		}
		return err
	}
	announce(c.OutOrStdout(), srv)
	if err = c.serveVIP(srv); err == nil {
		err = c.runUntilStopped(srv)
	}
	if err := errors.Join(err, closeServer(ctx, srv)); err != nil {
		return err
	}
	fmt.Fprintln(c.OutOrStdout(), "Stopped.")
	return nil
}

// closeServer does not wait long for a broker that has panicked, and may have left a lock held.
func closeServer(ctx context.Context, srv *devserver.Server) error {
	ctx = context.WithoutCancel(ctx)
	if syncx.IsClosed(srv.Failed()) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
	}
	return srv.Close(ctx)
}

func (c *serverCommand) runUntilStopped(srv *devserver.Server) (err error) {
	if err := c.serveGRPC(srv); err != nil {
		return err
	}
	var stop func() error
	if c.beside != nil {
		if stop, err = c.beside(srv); err != nil {
			return err
		}
	}
	fmt.Fprintln(c.OutOrStdout(), "Ready. Stop with Ctrl-C.")
	select {
	case <-c.Context().Done():
	case <-srv.Failed():
	}
	if stop != nil {
		return stop()
	}
	return nil
}

func announce(out io.Writer, srv *devserver.Server) {
	nameServer, broker := srv.Listening()
	if nameServer != nil {
		fmt.Fprintln(out, "NameServer ", nameServer)
	} else {
		fmt.Fprintln(out, "Registering", srv.NameServer())
	}
	if broker != nil {
		fmt.Fprintln(out, "Broker     ", broker)
		if srv.Broker() != broker.String() {
			fmt.Fprintln(out, "Advertised ", srv.Broker())
		}
	}
	if replicas := srv.Replicas(); replicas != nil {
		fmt.Fprintln(out, "Replicas   ", strings.Join(replicas, " "))
	}
	fmt.Fprintln(out, "Data       ", srv.DataDir())
}
