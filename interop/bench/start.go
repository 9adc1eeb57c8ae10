package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
)

// timeStarts measures how long servers take to start, and what they hold when idle.
func (r *run) timeStarts(ctx context.Context) error {
	for _, m := range []struct {
		key     key
		measure func(context.Context) (sample, error)
	}{
		{key{startUp, bundled, sdk}, r.timeWholeTest},
		{key{idle, bundled, sdk}, r.weighIdleDev},
		{key{startUp, apache5, java}, func(ctx context.Context) (sample, error) { return r.timeApacheStart(ctx, 0) }},
		{key{idle, proxy, java}, func(ctx context.Context) (sample, error) { return r.timeApacheStart(ctx, 1) }},
	} {
		if !r.Only.MatchString(m.key.String()) {
			continue
		}
		flushDisks()
		for range r.Rounds {
			got, err := m.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", m.key, err)
			}
			r.results.samples[m.key] = append(r.results.samples[m.key], got)
		}
		r.logf("%s", m.key)
	}
	return nil
}

func (r *run) timeWholeTest(ctx context.Context) (sample, error) {
	began := time.Now()
	if out, err := exec.CommandContext(ctx, r.program("wholetest")).CombinedOutput(); err != nil {
		return sample{}, fmt.Errorf("%w\n%s", err, out)
	}
	return sample{elapsed: time.Since(began)}, nil
}

func (r *run) weighIdleDev(ctx context.Context) (sample, error) {
	server, err := r.startOurs(ctx, bundled, false)
	if err != nil {
		return sample{}, err
	}
	time.Sleep(r.Round / 2)
	held, err := residentMemory(server.pid)
	return sample{brokerMemory: held}, errors.Join(err, server.stop())
}

// timeApacheStart uses the small files and heaps that a test would, with which Apache is quickest and smallest.
func (r *run) timeApacheStart(ctx context.Context, proxies int) (sample, error) {
	if _, err := apache.Resolve(ctx, apache.V5); err != nil {
		return sample{}, err
	}
	began := time.Now()
	cluster, err := apache.Start(ctx, apache.Config{Version: apache.V5, Proxies: proxies})
	if err != nil {
		return sample{}, err
	}
	got := sample{elapsed: time.Since(began)}
	time.Sleep(r.Round / 2)
	for _, server := range cluster.Servers() {
		held, memoryErr := residentMemory(server.PID())
		got.brokerMemory, err = got.brokerMemory+held, errors.Join(err, memoryErr)
	}
	return got, errors.Join(err, cluster.Close())
}
