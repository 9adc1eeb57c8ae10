// Command apache runs an Apache RocketMQ cluster on loopback until it is interrupted, and prints
// the environment that points the behaviour tests at it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

func main() {
	config := apache.Config{BrokerSettings: apache.Settings{}}
	flag.StringVar((*string)(&config.Version), "version", string(apache.V5), "the release to run: 5.5.0 or 4.9.7")
	flag.IntVar(&config.NameServers, "namesrvs", 1, "number of NameServers")
	flag.IntVar(&config.Masters, "masters", 1, "number of masters")
	flag.BoolVar(&config.FullSize, "full-size", false, "keep Apache's file sizes and delays, with a 4 GiB heap")
	flag.Func("replication", "give each master a replica: `mode` is slave or controller", func(mode string) error {
		modes := map[string]apache.Replication{"slave": apache.SyncSlave, "controller": apache.Controller}
		if config.Replication = modes[mode]; config.Replication == apache.Alone {
			return errors.New("want slave or controller")
		}
		return nil
	})
	flag.Func("acl", "turn on access control, with the accounts of this plain_acl.yml `file`", func(path string) error {
		text, err := os.ReadFile(path)
		config.ACL = string(text)
		return err
	})
	flag.Func("set", "a broker setting as `key=value`; may be repeated", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return errors.New("want key=value")
		}
		config.BrokerSettings[key] = value
		return nil
	})
	flag.Parse()
	if err := run(config); err != nil {
		fmt.Fprintln(os.Stderr, "apache:", err)
		os.Exit(1)
	}
}

func run(config apache.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cluster, err := apache.Start(ctx, config)
	if err != nil {
		return err
	}
	for _, s := range cluster.Servers() {
		fmt.Printf("# %s at %s, pid %d, in %s\n", s.Name, s.Addr, s.PID(), s.Home())
	}
	for _, variable := range cluster.Env() {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Printf("export %s='%s'\n", name, value)
	}
	<-ctx.Done()
	return cluster.Close()
}
