// Package guarantees runs a seeded workload on a cluster while it injects faults, and records
// the history that package check judges. docs/fault-checking.md describes both.
//
// A run is a steady phase, then episodes of overlapping faults, each followed by a calm in
// which every queue must resume, and at last a drain. The seed fixes the faults and the
// messages, but not how they interleave.
package guarantees

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/cluster"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

const (
	queuesPerBroker = 3
	// resumeLimit is the promise that holds unless a Config makes a stricter one.
	resumeLimit = 5 * time.Second
	// routeInterval is how often producers look for an operator's changes. The default would make each take 30 s.
	routeInterval = 250 * time.Millisecond
	// patience is how long a run waits for anything before it gives up.
	patience = 90 * time.Second
)

// Config describes a run. It goes on until it has had both its faults and its messages.
type Config struct {
	Seed     uint64
	Kinds    []history.FaultKind // each comes once before any comes again
	Faults   int
	Messages int           // acknowledged ones
	Rate     int           // messages offered per second
	Steady   time.Duration // before the first fault
	// FailoverLimit is how soon after the route of a new master every queue must work. The default is 5 s.
	FailoverLimit time.Duration

	Dir string    // for journals and logs
	Log io.Writer // gets a line for each fault and calm
}

// operates reports whether the run is one of an operator's actions, which do not mix with other faults.
func (c Config) operates() bool { return slices.ContainsFunc(c.Kinds, history.FaultKind.IsAction) }

type run struct {
	Config
	cluster   cluster.Cluster
	env       workload.Env
	recorder  *recorder
	producers *workload.Producers
	members   []*slot
	network   proxy.Set // of the producers
	observer  *rocketmq.Client
	admin     *admin.Admin
	victims   sync.Map // of a victim's name to its *sync.Mutex

	stopSending    func()
	starts         uint64 // of the producers' sending
	shift          int    // as in workload.MemberConfig
	queues, widest int    // the write queues that each topic has on a master, and the most that it has had
}

// Run returns what happened. An error means that the run could not go on; a history that comes with
// it may say why. The program must call workload.BecomeMemberIfAsked, and use the SDK for nothing else meanwhile.
func Run(ctx context.Context, c cluster.Cluster, config Config) (*history.History, error) {
	log, err := os.Create(filepath.Join(config.Dir, "producers.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	r := newRun(c, config)
	if r.network, err = r.startNetwork(); err != nil {
		return nil, err
	}
	defer r.network.Close()
	r.env.Proxies = r.network.Addrs()
	var options []rocketmq.Option
	if r.operates() {
		options = append(options, rocketmq.WithRouteInterval(routeInterval))
	}
	client, dialer, err := r.env.Connect(log, options...)
	if err != nil {
		return nil, err
	}
	err = r.withClients(ctx, client)
	err = errors.Join(err, client.Close(context.WithoutCancel(ctx)))
	if r.recorder == nil {
		return nil, err
	}
	h, readErr := r.recorder.close()
	if errors.Is(err, ErrUnhealed) {
		return nil, err
	}
	leak := workload.FindLeak(dialer, log)
	leak.Process = "the producers' process"
	h.Leaks, h.Rules = append(h.Leaks, leak), c.Traits().Rules
	h.Rules.AttemptTimeout, h.Rules.MaxRetries = workload.AttemptTimeout, workload.MaxRetries
	return h, errors.Join(err, readErr)
}

func newRun(c cluster.Cluster, config Config) *run {
	env := workload.Env{
		Clock:        workload.Clock(time.Now().UnixMilli()),
		NameServers:  strings.Join(cluster.Addrs(cluster.NameServers(c)), ";"),
		Streams:      []history.Stream{history.Push, history.Ordered, history.Poll},
		Lease:        c.Traits().Lease,
		Version5:     c.Traits().Version5,
		LongestTimer: 3200 * time.Millisecond,
	}
	if config.operates() {
		env.LongestTimer = time.Second // many actions wait for all that is pending
	} else {
		// Only here, since a pull consumer's application decides where it starts and what a reset means.
		env.Streams = append(env.Streams, history.Pull)
	}
	if env.Version5 {
		env.Streams = append(env.Streams, history.Pop, history.OrderedPop)
	}
	// A push consumer is a pop consumer there, with a lease that is too long for a run.
	if env.GRPC = strings.Join(cluster.Addrs(cluster.Proxies(c)), ";"); env.GRPC != "" {
		env.Streams = []history.Stream{history.Pop, history.OrderedPop}
	}
	return &run{Config: config, cluster: c, env: env, queues: queuesPerBroker, widest: queuesPerBroker}
}

// startNetwork starts one process's proxies. An operator's run has none, since its servers come and go.
func (r *run) startNetwork() (proxy.Set, error) {
	if r.operates() {
		return nil, nil
	}
	return proxy.StartSet(cluster.Addrs(r.cluster.Nodes()))
}

// withClients leaves nothing running but client.
func (r *run) withClients(ctx context.Context, client *rocketmq.Client) (err error) {
	if r.observer, err = r.connectObserver(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.observer.Close(context.WithoutCancel(ctx))) }()
	r.admin = admin.New(r.observer)
	if err := r.createStreams(ctx); err != nil {
		return err
	}
	if r.producers, err = workload.NewProducers(r.env, client, r.observer); err != nil {
		return err
	}
	r.recorder = &recorder{ledger: r.producers.Ledger, newest: map[history.Queue]history.Time{}}
	defer r.watch(ctx)()
	defer func() { err = errors.Join(err, r.stopMembers()) }()
	if err := r.startMembers(ctx); err != nil {
		return err
	}
	if err := r.awaitConfirmedWrites(ctx); err != nil {
		return err
	}
	r.startSending(ctx)
	err = r.disturb(ctx)
	r.stopSending()
	if errors.Is(err, ErrUnhealed) {
		return err
	}
	return errors.Join(err, r.drain(ctx))
}

func (r *run) startSending(ctx context.Context) {
	seed := r.Seed + r.starts<<32
	r.starts++
	r.stopSending = inBackground(ctx, func(ctx context.Context) { r.producers.Send(ctx, seed, r.Rate) })
}

// createStreams creates the groups and topics on each master that lacks them.
func (r *run) createStreams(ctx context.Context) error {
	for _, stream := range r.env.Streams {
		topic := workload.Topic(stream)
		groupConfig, topicConfig := admin.GroupConfig{MaxRetries: workload.MaxRetries}, admin.TopicConfig{WriteQueues: r.queues}
		groupConfig.Ordered = r.env.GRPC != "" && stream.IsOrdered()
		if r.cluster.Traits().ChecksNeedTopicType {
			topicConfig.Attributes = map[string]string{"message.type": "TRANSACTION"}
		}
		err := await(ctx, "topic "+topic, func() error {
			// A member's heartbeat can give a new master the group first, with the default limit.
			if err := r.admin.EnsureGroup(ctx, workload.Group(stream), groupConfig); err != nil {
				return err
			}
			if err := r.admin.CreateTopic(ctx, topic, topicConfig); err != nil && !errors.Is(err, admin.ErrExists) {
				return err
			}
			_, _, err := r.routed(ctx, stream)
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.awaitReplicas(ctx)
}

// disturb runs the steady phase and the episodes.
func (r *run) disturb(ctx context.Context) error {
	workload.Sleep(ctx, r.Steady)
	if err := r.calm(ctx, 0); err != nil {
		return err
	}
	plan := newPlan(r.Seed, r.Kinds)
	for episode, faults := 0, 0; faults < r.Faults || r.producers.Ledger.Acknowledged() < r.Messages; episode++ {
		steps := plan.episode()
		faults += len(steps)
		errs := make([]error, len(steps))
		var running sync.WaitGroup
		for i, s := range steps {
			running.Go(func() { errs[i] = r.inject(ctx, episode, s) })
		}
		running.Wait()
		if steps[0].kind.DrainsSlave() {
			errs = append(errs, r.awaitConfirmedWrites(ctx))
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		if err := errors.Join(r.awaitReplicas(ctx), r.calm(ctx, resumeLimit)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Log, "%8.3f  %s\n", r.env.Clock.Now().Seconds(), fmt.Sprintf(format, args...))
}

// inBackground runs the tasks until stop, which waits for them.
func inBackground(ctx context.Context, tasks ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() { task(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// await tries until try returns nil, or the run's patience ends.
func await(ctx context.Context, what string, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		// Often at first, since calms are timed from such a wait.
		if waited := time.Since(began); waited > patience || !workload.Sleep(ctx, 20*time.Millisecond+waited/50) {
			return fmt.Errorf("wait for %s: %w", what, errors.Join(err, ctx.Err()))
		}
	}
}
