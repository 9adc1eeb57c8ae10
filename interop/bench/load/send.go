package load

import (
	"crypto/rand"
	"encoding/binary"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Send has each caller send and wait for the acknowledgement, in a loop, until the time or the messages are used up.
// newCaller returns a function that sends the current content of body.
func (r *Round) Send(newCaller func(body []byte) func() error) error {
	if err := r.numbering(newCaller)(0); err != nil {
		return err
	}
	sends := make([]func(int) error, r.Callers)
	for i := range sends {
		sends[i] = r.numbering(newCaller)
	}
	latencies := make([]float32, r.Messages-1)
	var taken atomic.Int64
	var callers errgroup.Group
	r.start()
	for _, send := range sends {
		callers.Go(func() error {
			for before := time.Since(r.began); before < r.Duration; {
				n := int(taken.Add(1))
				if n > len(latencies) {
					break
				}
				if err := send(n); err != nil {
					return err
				}
				after := time.Since(r.began)
				latencies[n-1], before = float32(after-before), after
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	latencies = latencies[:min(int(taken.Load()), len(latencies))]
	r.finish(len(latencies))
	r.summarize(latencies)
	return nil
}

// numbering returns a caller that sends the round's nth message.
func (r *Round) numbering(newCaller func(body []byte) func() error) func(n int) error {
	body := make([]byte, r.Size)
	_, _ = rand.Read(body) // never fails
	send := newCaller(body)
	return func(n int) error {
		binary.BigEndian.PutUint64(body, uint64(r.First+n))
		return send()
	}
}
