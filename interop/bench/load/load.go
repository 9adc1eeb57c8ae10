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
	"time"
)

// Work is what a job does.
type Work string

const (
	Send        Work = "send"
	SendBatched Work = "send-batched" // with the SDK's automatic batching
	Push        Work = "push"
	Pop         Work = "pop"
)

// Sends tells sending from consuming.
func (w Work) Sends() bool { return w == Send || w == SendBatched }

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

	// These are for sending.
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
	Event    string        `json:"event"`
	Error    string        `json:"error,omitempty"`
	Messages int           `json:"messages,omitempty"` // without the first
	Elapsed  time.Duration `json:"elapsed,omitempty"`
	P50      time.Duration `json:"p50,omitempty"`
	P99      time.Duration `json:"p99,omitempty"`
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

func (r *Round) report(report Report) {
	if err := r.output.Encode(report); err != nil {
		log.Fatal(err)
	}
}
