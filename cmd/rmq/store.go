package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

func newStoreCommand() *cobra.Command {
	return newParentCommand("store", "Measure, check or salvage the data directory of a bundled broker",
		newStoreUsageCommand(), newStoreVerifyCommand(), newStoreSalvageCommand())
}

// withDataDir completes a command that works on one data directory, given as
// its argument or, as for the servers, by --data.
func withDataDir(cmd *cobra.Command, run func(store.Options) error) *cobra.Command {
	dir := cmd.Flags().String("data", defaultDataDir("dev"), "the broker's data `directory`")
	cmd.Use += " [DIR]"
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return run(store.Options{Dir: *dir})
		}
		if cmd.Flags().Changed("data") {
			return errors.New("give the directory as an argument or with --data, not both")
		}
		return run(store.Options{Dir: args[0]})
	}
	return cmd
}

func newStoreUsageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "du",
		Short:   "Show disk space by part and by topic; the broker may be running",
		Example: "  rmq store du /var/lib/rmq\n  rmq store du --json",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with sizes in bytes")
	return withDataDir(cmd, func(opts store.Options) error {
		usage, err := store.MeasureUsage(cmd.Context(), opts)
		if err != nil {
			return err
		}
		if *asJSON {
			return terminal.WriteJSON(cmd.OutOrStdout(), usage, true)
		}
		return printStoreUsage(cmd.OutOrStdout(), usage)
	})
}

func printStoreUsage(out io.Writer, usage store.Usage) error {
	var total store.PartUsage
	parts := terminal.NewTable("PART", "FILES", "SIZE", "DIRECTORY")
	for _, part := range usage.Parts {
		parts.Add(part.Part, part.Files, diskSize(part.Bytes), part.Dir)
		total.Files, total.Bytes = total.Files+part.Files, total.Bytes+part.Bytes
	}
	parts.Add("total", total.Files, diskSize(total.Bytes))
	topics := terminal.NewTable("TOPIC", "QUEUES", "MESSAGES", "LOG", "INDEX")
	for _, topic := range usage.Topics {
		topics.Add(topic.Topic, topic.Queues, topic.Messages, diskSize(topic.LogBytes), diskSize(topic.IndexBytes))
	}
	return writeTables(out, parts, topics)
}

func diskSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

func newStoreVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Check every checksum of a stopped broker's store, changing nothing",
		Example: "  rmq store verify /var/lib/rmq",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withDataDir(cmd, func(opts store.Options) error {
		report, err := store.Verify(cmd.Context(), opts)
		if err != nil {
			return err
		}
		if *asJSON {
			err = terminal.WriteJSON(cmd.OutOrStdout(), struct {
				store.Report
				Damage      []string `json:"damage"`
				Rebuildable []string `json:"rebuildable"`
			}{report, findingTexts(report.Damage), findingTexts(report.Rebuildable)}, true)
		} else {
			printStoreReport(cmd.OutOrStdout(), report)
		}
		switch {
		case len(report.Damage) > 0:
			return errors.New("the store is damaged: restore the files from a copy, or see rmq store salvage --help")
		case len(report.Rebuildable) > 0:
			return errors.New("indexes are damaged, but no message is lost: the broker rebuilds them as it needs them, or all at once if you delete the index directory")
		}
		return err
	})
}

func findingTexts(findings []error) []string {
	texts := make([]string, len(findings))
	for i, finding := range findings {
		texts[i] = finding.Error()
	}
	return texts
}

func printStoreReport(out io.Writer, report store.Report) {
	fmt.Fprintf(out, "Segments: %d, entries: %d, queued messages: %d, log: %s\n", report.Segments, report.Entries, report.Messages, diskSize(report.Bytes))
	if report.TornBytes > 0 {
		fmt.Fprintf(out, "The last %s were never synced and are incomplete; the next start cuts them.\n", diskSize(report.TornBytes))
	}
	for _, finding := range report.Damage {
		fmt.Fprintln(out, "Damage:", finding)
	}
	for _, finding := range report.Rebuildable {
		fmt.Fprintln(out, "Index:", finding)
	}
	if len(report.Damage)+len(report.Rebuildable) == 0 {
		fmt.Fprintln(out, "The store is intact.")
	}
}

func newStoreSalvageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage",
		Short: "Give up the damaged entries of a stopped broker's store, and keep the rest",
		Long: `Overwrite the damaged entries of a stopped broker's store, so that it starts and
consumers can pass them. Their messages and state changes are lost for good, so
copy the directory first. Without --yes, only show the damage.`,
		Example: "  rmq store salvage /var/lib/rmq --yes",
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "really overwrite the damaged entries")
	return withDataDir(cmd, func(opts store.Options) error {
		out := cmd.OutOrStdout()
		if !*yes {
			report, err := store.Verify(cmd.Context(), opts)
			if err != nil {
				return err
			}
			if printStoreReport(out, report); len(report.Damage) > 0 {
				return errors.New("nothing was changed; add --yes to give up what is damaged")
			}
			return nil
		}
		losses, err := store.Salvage(opts)
		for _, loss := range losses {
			fmt.Fprintf(out, "Gave up %s at offset %d of %s\n", diskSize(loss.Bytes), loss.Damage.Position, loss.Damage.File)
		}
		if err == nil && len(losses) == 0 {
			fmt.Fprintln(out, "No entry is damaged.")
		}
		return err
	})
}
