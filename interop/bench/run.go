// Package bench measures this project's SDK and broker side by side with Apache's broker, its Java client and
// rocketmq-client-go. docs/performance.md describes the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Config sizes a run.
type Config struct {
	Only    *regexp.Regexp // of SCENARIO/BROKER/CLIENT
	Rounds  int
	Round   time.Duration // of sending
	WarmUp  time.Duration // for each new JVM
	Backlog int           // messages
	Small   bool          // Apache with its test settings, to check the benchmark itself

	Progress io.Writer
	// Save is given the results so far after each heat.
	Save func(*Results) error
}

type run struct {
	Config
	dir      string
	began    time.Time
	results  *Results
	java     *worker // kept, so that it stays warm
	names    int
	failures []error
}

// Run measures what the configuration selects. It goes on after a failed scenario, and returns all failures at the end.
// The working directory must be inside this module.
func Run(ctx context.Context, config Config) (*Results, error) {
	if config.Rounds < 1 || config.Round <= 0 || config.Backlog < 100 {
		return nil, errors.New("the benchmark needs a round or more, of some length, and a backlog of 100 messages or more")
	}
	machine, err := describeMachine()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rmq-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	r := &run{Config: config, dir: dir, began: time.Now(), results: &Results{samples: map[key][]sample{}}}
	r.results.setting = fmt.Sprintf("%s. Medians of %d rounds; sends last %v, the usual backlog is %s messages, and JVMs warm up for %v.",
		machine, r.Rounds, r.Round, figure(float64(r.Backlog)), r.WarmUp)
	if err := r.build(ctx); err != nil {
		return nil, err
	}
	r.attempt(ctx, "starting servers", func() error { return r.timeStarts(ctx) })
	r.attempt(ctx, "network", func() error { return r.withOwn(ctx, distant, r.startDistantApache, distantHeats()) })
	r.attempt(ctx, "async flush", func() error { return r.withFlush(ctx, false) })
	r.attempt(ctx, "sync flush", func() error { return r.withFlush(ctx, true) })
	r.stopJava()
	r.attempt(ctx, "gRPC", func() error { return r.withOwn(ctx, proxy, r.startProxy, proxyHeats()) })
	r.stopJava()
	return r.results, errors.Join(append(r.failures, ctx.Err())...)
}

func (r *run) stopJava() {
	if r.java != nil {
		r.java.Kill()
	}
	r.java = nil
}

func (r *run) build(ctx context.Context) error {
	const module = "github.com/rocketmqgo/rocketmq-go"
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("find the repository (run this inside its interop directory): %w", err)
	}
	for _, args := range [][]string{
		{"build", "-o", r.dir, "./cmd/rmq"},
		{"-C", "interop", "build", "-o", r.dir, "./bench/sdk", "./bench/sdkgrpc", "./bench/clientgo", "./bench/grpcgo", "./bench/bare"},
		{"-C", "interop", "test", "-c", "-o", r.program("wholetest"), "./bench/wholetest"},
	} {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = strings.TrimSpace(string(root))
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return nil
}

func (r *run) program(name string) string { return filepath.Join(r.dir, name) }

// attempt runs one part, keeps its failure for the end, and saves the results.
func (r *run) attempt(ctx context.Context, what string, part func() error) {
	if ctx.Err() != nil {
		return
	}
	if err := errors.Join(part(), r.Save(r.results)); err != nil {
		r.logf("FAILED %s: %v", what, err)
		r.failures = append(r.failures, fmt.Errorf("%s: %w", what, err))
	}
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Progress, "%4.0f s  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...))
}

// newName returns a name for a topic or a group.
func (r *run) newName() string {
	r.names++
	return fmt.Sprintf("bench-%d", r.names)
}

func (r *run) selected(s scenario, b broker) []client {
	return slices.DeleteFunc(slices.Clone(s.clients[b]), func(c client) bool {
		return !r.Only.MatchString(key{s.name, b, c}.String())
	})
}

// withFlush runs the heats of one flush mode. They share one Apache broker, so that it has to warm up only once.
func (r *run) withFlush(ctx context.Context, syncFlush bool) (err error) {
	onApache := slices.DeleteFunc(scenarios(), func(s scenario) bool {
		return s.syncFlush != syncFlush || len(r.selected(s, apache5)) == 0
	})
	var apache *server
	if len(onApache) > 0 {
		if apache, err = r.startApache(ctx, syncFlush); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, apache.stop()) }()
		if err := r.warmUp(ctx, apache, onApache); err != nil {
			return err
		}
	}
	for _, h := range heats() {
		if h[0].syncFlush == syncFlush {
			r.attempt(ctx, h[0].name, func() error { return r.runHeat(ctx, apache, h) })
		}
	}
	return nil
}

// withOwn runs heats that share a server of their own.
func (r *run) withOwn(ctx context.Context, kind broker, start func(context.Context) (*server, error), heats []heat) (err error) {
	chosen := slices.DeleteFunc(scenarios(), func(s scenario) bool { return len(r.selected(s, kind)) == 0 })
	var server *server
	if len(chosen) > 0 {
		if server, err = start(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, server.stop()) }()
		if err := r.warmUp(ctx, server, chosen); err != nil {
			return err
		}
	}
	for _, h := range heats {
		r.attempt(ctx, h[0].name, func() error { return r.runHeat(ctx, server, h) })
	}
	return nil
}

// runHeat gives each scenario new servers of our own, which bounds the use of the disk.
func (r *run) runHeat(ctx context.Context, apache *server, h heat) (err error) {
	var all []*pairing
	for _, s := range h {
		for _, kind := range brokers() {
			clients := r.selected(s, kind)
			if len(clients) == 0 {
				continue
			}
			server := apache
			if kind != apache5 && kind != proxy && kind != distant {
				if server, err = r.startOurs(ctx, kind, s.syncFlush); err != nil {
					return err
				}
				defer func() { err = errors.Join(err, server.stop()) }()
			}
			if slices.ContainsFunc(clients, client.isJava) && r.java == nil {
				if err := r.warmUp(ctx, server, h); err != nil {
					return err
				}
			}
			pairings, err := r.pairings(ctx, server, s)
			if err != nil {
				return err
			}
			all = append(all, pairings...)
		}
	}
	return r.measure(ctx, all)
}
