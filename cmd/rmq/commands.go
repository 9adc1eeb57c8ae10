package main

import "github.com/spf13/cobra"

// commands lists everything that rmq can do.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newDevCommand(),
		newNameServerCommand(),
		newBrokerCommand(),
		newStoreCommand(),
		newVersionCommand(),
	}
}
