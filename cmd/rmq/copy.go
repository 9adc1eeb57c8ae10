package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/cmd/rmq/internal/terminal"
)

// targetVariable names the other cluster where its URL holds a secret.
const targetVariable = "TARGET_NAMESRV_ADDR"

func newCopyCommand() *cobra.Command {
	c := newClientCommand("copy TOPIC [TARGET]", "Copy a topic's messages to another topic or cluster, in order", "rmq copy orders orders-replay --since 2h",
		"rmq copy orders --target-namesrv 10.0.1.5:9876 --rate 5000").scoped().destructive()
	c.Long = c.Short + ".\n\nTags, keys, sharding keys and properties are kept; ids and times are new. A target that does not exist is created\n" +
		"like the source. It asks only if the target has messages already. After a failure it says how to go on.\n" +
		"Another cluster gets none of this one's credentials, TLS or namespace: give it a rocketmq:// URL, or the --target flags."
	var within timeRange
	within.addFlags(c.Command)
	var other connection
	c.Flags().StringVar(&other.nameServers, "target-namesrv", "", "`addresses` or URL of another cluster's NameServers (default $"+targetVariable+", else this cluster)")
	c.Flags().StringVar(&other.credentialsFile, "target-credentials", "", "YAML `file` with accessKey and secretKey for that cluster")
	c.Flags().StringVar(&other.caFile, "target-tls-ca", "", "PEM `file` of the authorities to trust there, which implies TLS")
	rate := c.Flags().Float64("rate", 0, "send at most this many `messages` per second (default no limit)")
	return c.runs(func(ctx context.Context, args []string) error {
		job := admin.Copy{Topic: args[0], From: within.from, To: within.to, Target: c.client, TargetTopic: args[len(args)-1]}
		if strings.Contains(other.nameServers, "@") {
			return errors.New("--target-namesrv takes no secret, since other users of this machine can read it; put the URL in $" + targetVariable)
		}
		other.nameServers, other.timeout, other.ignoreVariables = cmp.Or(other.nameServers, os.Getenv(targetVariable)), c.connection.timeout, true
		switch {
		case other.nameServers != "":
			target, err := other.newClient(c.ErrOrStderr())
			if err != nil {
				return fmt.Errorf("the target: %w", err)
			}
			defer target.Close(context.WithoutCancel(ctx)) // Nothing is in flight by then.
			job.Target = target
		case other.credentialsFile+other.caFile != "":
			return errors.New("the --target flags need --target-namesrv")
		case job.TargetTopic == job.Topic:
			return errors.New("name another topic, or another cluster with --target-namesrv")
		}
		return c.copy(ctx, job, *rate)
	})
}

func (c *clientCommand) copy(ctx context.Context, job admin.Copy, rate float64) error {
	total, err := messagesIn(ctx, c.admin, job.Topic, c.scope()...)
	if err != nil {
		return err
	}
	if !job.From.IsZero() || !job.To.IsZero() {
		total = -1
	}
	present, err := messagesIn(ctx, admin.New(job.Target), job.TargetTopic)
	if err != nil && !errors.Is(err, rocketmq.ErrTopicNotFound) {
		return fmt.Errorf("the target: %w", err)
	}
	if present > 0 {
		if err := c.confirm(nil, "The target %s holds %s already. If an earlier copy put them there, this repeats them.", job.TargetTopic, count(present, "message")); err != nil {
			return err
		}
	}
	progress := terminal.NewProgress(c.ErrOrStderr(), "copying", total)
	copied, err := c.admin.CopyMessages(ctx, job, append(c.scope(), admin.WithRateLimit(rate), admin.WithProgress(progress.Set))...)
	progress.Done()
	switch {
	case err == nil:
		return show(c, copied, nil, sentence(fmt.Sprintf("Copied %s to %s.", count(copied.Messages, "message"), job.TargetTopic)))
	case copied.ResumeFrom.Equal(job.From) && copied.Messages == 0:
		return err
	}
	return fmt.Errorf("%w\nCopied %s. To go on, run this again with --since %s, which may repeat the last few",
		err, count(copied.Messages, "message"), copied.ResumeFrom.Format(time.RFC3339Nano))
}

func messagesIn(ctx context.Context, adm *admin.Admin, topic string, options ...admin.Option) (n int64, _ error) {
	detail, err := adm.DescribeTopic(ctx, topic, options...)
	for _, q := range detail.Queues {
		n += q.MaxOffset - q.MinOffset
	}
	return n, err
}
