package main

import (
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/devserver"
)

func (c *serverCommand) addGRPC(value string) {
	c.Flags().StringVar(&c.grpcListen, "grpc-listen", value, "`host:port` for gRPC clients, or off")
}

// serveGRPC fails only for an address that the user named.
func (c *serverCommand) serveGRPC(srv *devserver.Server) error {
	if c.Flags().Lookup("grpc-listen") == nil || c.grpcListen == "off" {
		return nil
	}
	addr, err := srv.ListenGRPC(c.grpcListen)
	switch {
	case err == nil:
		fmt.Fprintln(c.OutOrStdout(), "gRPC       ", addr)
	case c.Flags().Changed("grpc-listen"):
		return fmt.Errorf("--grpc-listen: %w", err)
	default:
		fmt.Fprintf(c.ErrOrStderr(), "rmq: gRPC: %v; going on without it, so choose another port with --grpc-listen\n", err)
	}
	return nil
}
