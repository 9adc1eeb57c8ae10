package main

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	"github.com/rocketmqgo/rocketmq-go/devserver"
)

// addAddressFlags adds what a broker needs for clients that cannot simply dial its address.
func (c *serverCommand) addAddressFlags() {
	c.Flags().String("vip-listen", "", "`host:port` for older Java clients and Apache's dashboard, or off (default: the broker's port minus two)")
	c.Flags().String("advertise", "", "the `host` that remoting clients are told to dial, as from outside a container")
}

func (c *serverCommand) advertisement() (options []devserver.Option) {
	if flag := c.Flags().Lookup("advertise"); flag != nil && flag.Changed {
		options = append(options, devserver.WithSetting("brokerIP1", flag.Value.String()))
	}
	return options
}

// serveVIP fails only for an address that the user named. Replicas have consecutive ports, so they get none by default.
func (c *serverCommand) serveVIP(srv *devserver.Server) error {
	flag := c.Flags().Lookup("vip-listen")
	if flag == nil || flag.Value.String() == "off" || !flag.Changed && (srv.Replicas() != nil || c.picksItsPort()) {
		return nil
	}
	wanted := flag.Value.String()
	if !flag.Changed {
		_, bound := srv.Listening()
		broker := bound.(*net.TCPAddr)
		wanted = net.JoinHostPort(broker.IP.String(), strconv.Itoa(broker.Port-2))
	}
	addr, err := srv.ListenVIP(wanted)
	switch {
	case err == nil:
		fmt.Fprintln(c.OutOrStdout(), "VIP        ", addr)
	case flag.Changed:
		return fmt.Errorf("--vip-listen: %w", err)
	default:
		fmt.Fprintf(c.ErrOrStderr(), "rmq: VIP port: %v; going on without it, so older Java clients need vipChannelEnabled=false, and --vip-listen off ends this warning\n", err)
	}
	return nil
}

// picksItsPort reports whether the broker was told to take any free port. Its neighbours are then not ours to take.
func (c *serverCommand) picksItsPort() bool {
	_, port, _ := net.SplitHostPort(cmp.Or(c.Flags().Lookup("broker-listen"), c.Flags().Lookup("listen")).Value.String())
	return port == "0"
}
