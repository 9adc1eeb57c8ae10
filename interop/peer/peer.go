// Package peer drives other projects' RocketMQ clients, unchanged: Apache's Java client with its
// mqadmin, and rocketmq-client-go. Each runs in one long-lived child process that takes a Command
// and gives a Report per line of JSON, so one test can be written for all of them.
package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// Peer is a running driver. It is safe for concurrent use.
type Peer struct {
	Name string

	process *process.Process
	home    string
	done    chan struct{} // closed when no more reports will come
	readErr error         // set before done closes

	writeMu sync.Mutex
	input   *json.Encoder

	mu      sync.Mutex
	lastID  int64
	pending map[int64]chan Report
	clients map[int64]*client
}

// start runs a driver and takes over its home directory, even when it fails.
func start(ctx context.Context, name, home string, cmd *exec.Cmd) (*Peer, error) {
	p := &Peer{
		Name:    name,
		home:    home,
		done:    make(chan struct{}),
		pending: map[int64]chan Report{},
		clients: map[int64]*client{},
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	p.input = json.NewEncoder(input)
	reports, output := io.Pipe()
	cmd.Stdout = output
	if p.process, err = process.Start(cmd, filepath.Join(home, apache.LogName)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	go func() { output.CloseWithError(p.process.Wait()) }()
	go p.read(reports)
	if _, err := p.call(ctx, Command{Op: "ping"}); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Close kills the driver, so its clients get no chance to commit or leave, and removes its files.
func (p *Peer) Close() error {
	p.process.Kill()
	return os.RemoveAll(p.home)
}

// LogTail returns the last warnings of all the driver's clients.
func (p *Peer) LogTail() string { return p.process.LogTail() }

// MQAdmin runs one of Apache's mqadmin commands inside a Java peer, one at a time, and returns what
// it printed. The NameServer option is added. An exception that the command throws is an error,
// but many commands only print their failures, so check the output too.
func (p *Peer) MQAdmin(ctx context.Context, conn Connection, args ...string) (string, error) {
	report, err := p.call(ctx, Command{Op: "mqadmin", Connection: &conn, Args: args})
	return report.Text, err
}

// Allocate returns each member's share under one of a Java peer's strategies.
func (p *Peer) Allocate(ctx context.Context, a Allocation) ([][]Queue, error) {
	report, err := p.call(ctx, Command{Op: "allocate", Allocation: &a})
	return report.Shares, err
}

func (p *Peer) nextID() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	return p.lastID
}

func (p *Peer) call(ctx context.Context, c Command) (Report, error) {
	if c.ID == 0 {
		c.ID = p.nextID()
	}
	answer := make(chan Report, 1)
	p.mu.Lock()
	p.pending[c.ID] = answer
	p.mu.Unlock()

	p.writeMu.Lock()
	err := p.input.Encode(c)
	p.writeMu.Unlock()
	if err != nil {
		return Report{}, fmt.Errorf("%s: %s: %w\n%s", p.Name, c.Op, err, p.LogTail())
	}
	select {
	case report := <-answer:
		if report.Error != "" {
			return report, fmt.Errorf("%s: %s: %s", p.Name, c.Op, report.Error)
		}
		return report, nil
	case <-p.done:
		return Report{}, fmt.Errorf("%s: %s: the driver ended: %w\n%s", p.Name, c.Op, p.readErr, p.LogTail())
	case <-ctx.Done():
		return Report{}, fmt.Errorf("%s: %s: %w", p.Name, c.Op, ctx.Err())
	}
}

func (p *Peer) read(reports io.ReadCloser) {
	defer close(p.done)
	defer reports.Close()
	decoder := json.NewDecoder(reports)
	for {
		var report Report
		if err := decoder.Decode(&report); err != nil {
			rest, _ := io.ReadAll(io.LimitReader(decoder.Buffered(), 200))
			p.readErr = fmt.Errorf("%w (unread: %q)", err, bytes.TrimSpace(rest))
			return
		}
		p.mu.Lock()
		answer, source := p.pending[report.ID], p.clients[report.Client]
		delete(p.pending, report.ID)
		p.mu.Unlock()
		switch {
		case answer != nil:
			answer <- report
		case source != nil:
			source.record(report)
		}
	}
}
