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
	config := apache.Config{BrokerSettings: apache.Settings{}, ProxySettings: apache.Settings{}}
	flag.StringVar((*string)(&config.Version), "version", string(apache.V5), "the release to run: 5.5.0 or 4.9.7")
	flag.IntVar(&config.NameServers, "namesrvs", 1, "number of NameServers")
	flag.IntVar(&config.Masters, "masters", 1, "number of masters")
	flag.IntVar(&config.Proxies, "proxies", 0, "number of proxies, each with a remoting and a gRPC port")
	flag.Func("join", "start only the proxies, in front of the cluster with these `NameServers`", func(list string) error {
		config.Join, config.NoBrokers = list, true
		return nil
	})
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
	flag.Func("set", "a broker setting as `key=value`; may be repeated", addTo(config.BrokerSettings))
	flag.Func("proxy-set", "a proxy setting as `key=value`; may be repeated", addTo(config.ProxySettings))
	flag.Parse()
	if err := run(config); err != nil {
		fmt.Fprintln(os.Stderr, "apache:", err)
		os.Exit(1)
	}
}

func addTo(settings apache.Settings) func(string) error {
	return func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return errors.New("want key=value")
		}
		settings[key] = value
		return nil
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
