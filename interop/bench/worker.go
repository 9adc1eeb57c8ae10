package bench

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

//go:embed java
var javaSources embed.FS

// worker is a client's process, which does one job at a time.
type worker struct {
	*process.Process
	jobs    *json.Encoder
	reports chan load.Report // closed when the process ends
}

func (r *run) startWorker(ctx context.Context, c client, on broker) (*worker, error) {
	home, err := os.MkdirTemp(r.dir, "client-")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(r.program(c.program(on)))
	cmd.Env = append(os.Environ(), "HOME="+home, "NAMESRV_ADDR=", "ROCKETMQ_GO_LOG_LEVEL=error")
	if c == java {
		if cmd, err = javaCommand(ctx, home, on); err != nil {
			return nil, err
		}
	}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	p, err := process.Start(cmd, filepath.Join(home, apache.LogName))
	if err != nil {
		return nil, err
	}
	w := &worker{Process: p, jobs: json.NewEncoder(input), reports: make(chan load.Report, 3)}
	go func() {
		defer close(w.reports)
		for decoder := json.NewDecoder(output); ; {
			var report load.Report
			if decoder.Decode(&report) != nil {
				return
			}
			w.reports <- report
		}
	}()
	return w, nil
}

func javaCommand(ctx context.Context, home string, on broker) (*exec.Cmd, error) {
	resolve, dirs, main := apache.Resolve, []string{"java"}, "Load"
	if on == proxy {
		resolve, dirs, main = apache.ResolveWithGRPCClient, append(dirs, "java/grpc"), "GrpcLoad"
	}
	dist, err := resolve(ctx, apache.V5)
	if err != nil {
		return nil, err
	}
	sources := make([]fs.FS, len(dirs))
	for i, dir := range dirs {
		if sources[i], err = fs.Sub(javaSources, dir); err != nil {
			return nil, err
		}
	}
	classes, err := dist.Compile(ctx, sources...)
	if err != nil {
		return nil, err
	}
	return dist.Command(apache.JVM{Home: home, Classes: classes, Main: main, Untuned: true})
}

// meter follows one process through the timed part of a round.
type meter struct {
	pid  int
	cpu  time.Duration
	peak float64
	err  error
}

func (m *meter) sampleMemory() {
	now, err := memory(m.pid)
	m.peak, m.err = max(m.peak, now), errors.Join(m.err, err)
}

// lap, called at the start and at the end, leaves the time between the two in m.cpu.
func (m *meter) lap() {
	now, err := cpuTime(m.pid)
	m.cpu, m.err = now-m.cpu, errors.Join(m.err, err)
	m.sampleMemory()
}

// do runs a job and measures it. onStart may be nil. After an error the worker is dead.
func (w *worker) do(ctx context.Context, job load.Job, on *server, onStart func() error) (_ sample, err error) {
	defer func() {
		if err != nil {
			w.Kill()
			err = fmt.Errorf("%s: %w\n%s", job.Work, err, w.LogTail())
		}
	}()
	if err := w.jobs.Encode(job); err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, job.Duration+3*time.Minute)
	defer cancel()
	client, broker := meter{pid: w.PID()}, meter{pid: on.pid}
	var tick <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return sample{}, ctx.Err()
		case <-tick:
			client.sampleMemory()
			broker.sampleMemory()
		case report, open := <-w.reports:
			switch {
			case !open:
				return sample{}, errors.New("the client's process ended")
			case report.Error != "":
				return sample{}, errors.New(report.Error)
			case report.Event == load.Closed:
				return sampleOf(report, client, broker), errors.Join(client.err, broker.err)
			case report.Event == load.Started:
				tick = time.Tick(100 * time.Millisecond)
				if onStart != nil {
					if err := onStart(); err != nil {
						return sample{}, err
					}
					broker.pid = on.pid
				}
			default:
				tick = nil
			}
			client.lap()
			broker.lap()
		}
	}
}

func (w *worker) dead() bool {
	select {
	case <-w.Exited():
		return true
	default:
		return false
	}
}
