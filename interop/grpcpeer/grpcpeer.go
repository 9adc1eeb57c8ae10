// Package grpcpeer drives Apache's gRPC clients for Go, Java, Python and Node, unchanged and as their registries have them.
// Each runs in a child process that takes a Command and gives a Report per line of JSON, so one test serves them all.
package grpcpeer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

// Command is one call. Each names its client, which the first three operations start.
type Command struct {
	ID int64 `json:"id"`
	// Op is producer, simple or push; send, recall, receive, ack, change, handled or close.
	// A producer that is checked commits the body "open" and knows of no other. A push consumer fails the body "poison".
	Op     string `json:"op"`
	Client string `json:"client"`

	Endpoint  string `json:"endpoint"`
	AccessKey string `json:"accessKey"`
	SecretKey string `json:"secretKey"`
	Topic     string `json:"topic"`
	Group     string `json:"group"`
	Filter    string `json:"filter"`
	SQL       bool   `json:"sql"`

	Message Message `json:"message"`
	// DeliverAt is in Unix seconds.
	DeliverAt int64 `json:"deliverAt"`
	// Transaction is commit, rollback or open, if the send is one.
	Transaction  string `json:"transaction"`
	RecallHandle string `json:"recallHandle"`
	// Seconds is an invisible time.
	Seconds int `json:"seconds"`
}

type Message struct {
	ID         string            `json:"id"`
	Topic      string            `json:"topic"`
	Body       string            `json:"body"`
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys,omitempty"`
	Group      string            `json:"group"`
	Properties map[string]string `json:"properties,omitempty"`
	Attempt    int               `json:"attempt"`
}

type Report struct {
	ID           int64     `json:"id"`
	Error        string    `json:"error"`
	MessageID    string    `json:"messageId"`
	RecallHandle string    `json:"recallHandle"`
	Messages     []Message `json:"messages"`
}

// Peer is a running driver. It is safe for concurrent use.
type Peer struct {
	process *process.Process
	lastID  atomic.Int64
	pending sync.Map // of ids to channels
	ended   chan struct{}

	mu    sync.Mutex
	input *json.Encoder
}

// Start installs a language's client unless it is in the user's cache, and runs its driver with home as its only directory.
func Start(ctx context.Context, language Language, home string) (*Peer, error) {
	cmd, err := language.command(ctx, home)
	if err != nil {
		return nil, fmt.Errorf("prepare Apache's client for %s: %w", language, err)
	}
	cmd.Dir, cmd.Env = home, append(cmd.Environ(), "HOME="+home)
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	reports, output := io.Pipe()
	cmd.Stdout = output
	p := &Peer{input: json.NewEncoder(input), ended: make(chan struct{})}
	if p.process, err = process.Start(cmd, filepath.Join(home, "driver.log")); err != nil {
		return nil, err
	}
	go func() { output.CloseWithError(p.process.Wait()) }()
	go p.read(reports)
	return p, nil
}

func (p *Peer) read(reports io.ReadCloser) {
	defer close(p.ended)
	defer reports.Close()
	for decoder := json.NewDecoder(reports); ; {
		var report Report
		if decoder.Decode(&report) != nil {
			return
		}
		if answer, awaited := p.pending.LoadAndDelete(report.ID); awaited {
			answer.(chan Report) <- report
		}
	}
}

// Call returns the client's exception as an error.
func (p *Peer) Call(ctx context.Context, c Command) (report Report, err error) {
	answer := make(chan Report, 1)
	c.ID = p.lastID.Add(1)
	p.pending.Store(c.ID, answer)
	p.mu.Lock()
	_ = p.input.Encode(c) // It fails only when the driver has ended.
	p.mu.Unlock()
	select {
	case report = <-answer:
		if report.Error != "" {
			err = errors.New(c.Op + ": " + report.Error)
		}
		return report, err
	case <-p.ended:
		return report, fmt.Errorf("%s: the driver ended:\n%s", c.Op, p.process.LogTail())
	case <-ctx.Done():
		return report, fmt.Errorf("%s: %w\n%s", c.Op, ctx.Err(), p.process.LogTail())
	}
}

// Close kills the driver.
func (p *Peer) Close() { p.process.Kill() }
