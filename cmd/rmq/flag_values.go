package main

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocketmqgo/rocketmq-go/internal/console/timespec"
)

func timeFlag(flags *pflag.FlagSet, t *time.Time, name, usage string) {
	flags.Func(name, usage+" `time`: "+timespec.Forms, func(text string) (err error) {
		*t, err = timespec.Parse(text, time.Now())
		return err
	})
}

// timeRange is the pair of flags that bounds a search.
type timeRange struct{ from, to time.Time }

func (r *timeRange) addFlags(cmd *cobra.Command) {
	timeFlag(cmd.Flags(), &r.from, "since", "keep to messages stored from this")
	timeFlag(cmd.Flags(), &r.to, "until", "keep to messages stored before this")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !r.to.IsZero() && r.to.Before(r.from) {
			return errors.New("--until is earlier than --since")
		}
		return nil
	}
}

// keyValues is a repeatable KEY=VALUE flag. Unlike pflag's own, it leaves commas and quotes in a value alone.
type keyValues map[string]string

func (kv keyValues) Set(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return fmt.Errorf("%q is not KEY=VALUE", pair)
	}
	kv[key] = value
	return nil
}

func (kv keyValues) String() string { return strings.Join(pairs(kv), " ") }
func (keyValues) Type() string      { return "KEY=VALUE" }

// over returns base with these values on top.
func (kv keyValues) over(base map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(kv))
	maps.Copy(merged, base)
	maps.Copy(merged, kv)
	return merged
}

// setIfGiven lets an update keep what its flags do not mention.
func setIfGiven[T any](flags *pflag.FlagSet, name string, setting *T, value T) {
	if flags.Changed(name) {
		*setting = value
	}
}
