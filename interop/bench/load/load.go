// Package load is what the benchmark's client programs share. Each reads one [Job] per line from its
// standard input, and answers with three [Report] lines. java/Load.java does the same.
package load

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"time"
)

// Work is what a job does.
type Work string

const (
	Send        Work = "send"
	SendBatched Work = "send-batched" // with the SDK's automatic batching
	// SendAsync has one caller. A client that cannot keep a key's order that way has one caller for each key instead.
	SendAsync Work = "send-async"
	Push      Work = "push"
	Pop       Work = "pop"
	// Latency sends asynchronously at a fixed rate, and times each message from when it was due to its handler.
	Latency Work = "latency"
	// Groups runs many push consumers on one client. With no Duration it ends when each has got a message.
	Groups Work = "groups"
)

// Sends reports whether the work is only sending, and Drains whether it needs a backlog.
func (w Work) Sends() bool  { return w == Send || w == SendBatched || w == SendAsync }
func (w Work) Drains() bool { return w == Push || w == Pop }

// Job is one round. Every body starts with the message's number, in 8 big-endian bytes.
type Job struct {
	Work       Work   `json:"work"`
	NameServer string `json:"nameServer"`
	GRPC       bool   `json:"grpc"` // NameServer is a proxy's gRPC port
	Topic      string `json:"topic"`
	Group      string `json:"group"`
	// Messages is the most to send, or exactly how many to receive.
	Messages int `json:"messages"`

	// Heap is how many bytes a Go client holds meanwhile, as the rest of an application would.
	Heap int `json:"heap,omitempty"`

	// Tuned gives Java the best settings that were found for the work.
	Tuned bool `json:"tuned"`

	// These are for consuming. With a Handler, the round ends after Duration.
	Ordered  bool          `json:"ordered"`
	Handler  time.Duration `json:"handler"`
	Outliers bool          `json:"outliers"` // one call in a hundred takes 100 times as long
	Groups   int           `json:"groups"`

	// These are for sending.
	Keys     int           `json:"keys"`
	Rate     int           `json:"rate"`  // per second
	First    int           `json:"first"` // the first message's number
	Size     int           `json:"size"`
	Callers  int           `json:"callers"`
	Duration time.Duration `json:"duration"`
}

// The events of a job, in order. The first message opens the connections, so the timed part starts after it.
// A job that fails goes straight to Closed.
const (
	Started  = "started"
	Finished = "finished"
	Closed   = "closed"
)

// Report is an event. Only Closed has the other fields.
type Report struct {
	Event      string        `json:"event"`
	Error      string        `json:"error,omitempty"`
	Messages   int           `json:"messages,omitempty"` // without the first
	Elapsed    time.Duration `json:"elapsed,omitempty"`
	P50        time.Duration `json:"p50,omitempty"`
	P99        time.Duration `json:"p99,omitempty"`
	P999       time.Duration `json:"p999,omitempty"`
	InHandlers time.Duration `json:"inHandlers,omitempty"` // summed over the workers
}

// Round is a job under way.
type Round struct {
	Job
	output *json.Encoder
	began  time.Time
	result Report
}

// Serve has run do each job, until the standard input ends.
func Serve(run func(*Round) error) {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	os.Stdout = os.Stderr // keeps a library's printing out of the reports
	for {
		r := &Round{output: output, result: Report{Event: Closed}}
		switch err := input.Decode(&r.Job); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			log.Fatal(err)
		}
		held := make([]byte, r.Heap)
		err := run(r)
		runtime.KeepAlive(held)
		if err != nil {
			r.report(Report{Event: Closed, Error: err.Error()})
		} else {
			r.report(r.result)
		}
	}
}

func (r *Round) start() {
	r.report(Report{Event: Started})
	r.began = time.Now()
}

func (r *Round) finish(messages int) {
	r.result.Messages, r.result.Elapsed = messages, time.Since(r.began)
	r.report(Report{Event: Finished})
}

func (r *Round) summarize(latencies []float32) {
	slices.Sort(latencies)
	if n := len(latencies); n > 0 {
		r.result.P50, r.result.P99, r.result.P999 = time.Duration(latencies[n/2]), time.Duration(latencies[n*99/100]), time.Duration(latencies[n*999/1000])
	}
}

// Time counts the given work as the timed part of a round of so many messages.
func (r *Round) Time(messages int, work func() error) error {
	r.start()
	defer r.finish(messages)
	return work()
}

func (r *Round) report(report Report) {
	if err := r.output.Encode(report); err != nil {
		log.Fatal(err)
	}
}
