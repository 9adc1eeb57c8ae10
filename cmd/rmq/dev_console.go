package main

import (
	"errors"
	"fmt"
	"net"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/devserver"
	"github.com/rocketmqgo/rocketmq-go/internal/console"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker"
	"github.com/rocketmqgo/rocketmq-go/internal/server/config"
	"github.com/rocketmqgo/rocketmq-go/internal/server/metrics"
)

// devConsole is the console inside rmq dev.
type devConsole struct {
	consoleFlags
	command *serverCommand
	cluster connection
}

func addDevConsole(c *serverCommand) {
	d := &devConsole{consoleFlags: consoleFlags{prefix: "console-"}, command: c}
	d.add(c.Flags(), "`host:port` of the web console, /metrics and /healthz, or off")
	c.Flags().StringVar(&d.cluster.credentialsFile, "console-credentials", "",
		"YAML `file` with the accessKey and secretKey that the console uses (default $"+accessKeyVariable+" and $"+secretKeyVariable+")")
	c.beside = d.serve
}

func (d *devConsole) serve(srv *devserver.Server) (stop func() error, _ error) {
	if d.listen == "off" {
		return nil, nil
	}
	config, err := d.config()
	if err != nil {
		return nil, err
	}
	d.cluster.nameServers, d.cluster.timeout = srv.NameServer(), defaultRequestTimeout
	config.NameServer, config.Monitoring = srv.NameServer(), metrics.Handler(srv)
	options, locked := d.access(config)
	config.Connect = func() (*rocketmq.Client, error) {
		if locked != nil {
			return nil, locked
		}
		return d.cluster.newClient(d.command.ErrOrStderr(), options...)
	}

	server, err := d.start(d.command.Command, config)
	if errors.As(err, new(*net.OpError)) && !d.command.Flags().Changed("console-listen") {
		fmt.Fprintf(d.command.ErrOrStderr(), "rmq: %v; going on without it, so choose another port with --console-listen\n", err)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if locked != nil {
		fmt.Fprintln(d.command.ErrOrStderr(), "rmq:", locked)
	}
	return func() error { return closeConsole(server) }, nil
}

// access returns how the console reaches its own broker, or why it must not.
// Without a password it would let anyone on this machine past the broker's checks.
func (d *devConsole) access(page console.Config) (options []rocketmq.Option, _ error) {
	settings := broker.DefaultConfig()
	if d.command.configFile != "" {
		if _, err := config.Load(d.command.configFile, &settings); err != nil {
			return nil, err
		}
	}
	if (settings.ACLEnable || settings.TLSClientAuth == "require") && page.Password == "" {
		return nil, fmt.Errorf("the console shows nothing, because the broker checks who its clients are and the console has no password: %s", d.howToSetPassword())
	}
	keys, err := d.cluster.credentials()
	if err != nil {
		return nil, fmt.Errorf("the console shows nothing: %w", err)
	}
	if settings.ACLEnable && keys.AccessKey == "" {
		return nil, fmt.Errorf("the console shows nothing, because it needs an admin account of the broker: set %s and %s, or --console-credentials", accessKeyVariable, secretKeyVariable)
	}
	if settings.TLSMode != "enforcing" {
		return nil, nil
	}
	own, err := config.TLS(&settings)
	if err != nil {
		return nil, err
	}
	return []rocketmq.Option{rocketmq.WithTLS(config.TrustingItself(own))}, nil
}
