package main

import "github.com/spf13/cobra"

// addCommands gives root everything that rmq can do.
func addCommands(root *cobra.Command) {
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	broker := newBrokerCommand()
	broker.AddCommand(brokerAdminCommands()...)
	section("Servers:", newDevCommand(), newNameServerCommand(), broker, newStoreCommand())
	section("Messages:", newSendCommand(), newConsumeCommand(), newMessageCommand(), newDeadLetterCommand(), newCopyCommand())
	section("Cluster:", newClusterCommand(), newTopicCommand(), newGroupCommand(), newExportCommand(), newApplyCommand(), newAccessCommand(),
		newDoctorCommand(), newConsoleCommand(), newExporterCommand(), newBenchCommand())
	root.AddCommand(newVersionCommand())
}
