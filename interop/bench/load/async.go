package load

import (
	"encoding/binary"
	"sync"
	"time"
)

// AsyncSender begins to send the current content of body, and calls done with the outcome.
type AsyncSender func(body []byte, done func(error)) error

// inFlight follows asynchronous sends.
type inFlight struct {
	pending sync.WaitGroup
	first   sync.Once
	err     error
}

func (f *inFlight) done(err error) {
	if err != nil {
		f.first.Do(func() { f.err = err })
	}
	f.pending.Done()
}

// caller returns a function that begins to send the round's nth message.
func (f *inFlight) caller(r *Round, send AsyncSender) func(n int) error {
	done := f.done
	return r.numbering(func(body []byte) func() error {
		return func() error {
			f.pending.Add(1)
			return send(body, done)
		}
	})
}

// SendAsync sends as fast as send returns, and is timed until the last acknowledgement.
func (r *Round) SendAsync(send AsyncSender) error {
	var f inFlight
	sendNth := f.caller(r, send)
	if err := sendNth(0); err != nil {
		return err
	}
	f.pending.Wait()
	r.start()
	n := 1
	for ; n < r.Messages && time.Since(r.began) < r.Duration; n++ {
		if err := sendNth(n); err != nil {
			return err
		}
	}
	f.pending.Wait()
	r.finish(n - 1)
	return f.err
}

// settleTime lets a consumer that has its first message begin on its other queues too.
const settleTime = time.Second

// Latency sends the round's messages at its rate. The handler that it gives to consume must get them all.
func (r *Round) Latency(send AsyncSender, consume func(handle func(body []byte))) error {
	var f inFlight
	sendNth, tally, epoch := f.caller(r, send), r.NewTally(), time.Now()
	due, arrived := make([]time.Duration, r.Messages), make([]time.Duration, r.Messages)
	tally.started.Do(func() {})
	consume(func(body []byte) {
		if n := binary.BigEndian.Uint64(body); !tally.seen[n].Load() {
			arrived[n] = time.Since(epoch)
		}
		tally.Count(body)
	})
	if err := sendNth(0); err != nil {
		return err
	}
	for tally.count.Load() == 0 && time.Since(epoch) < stallLimit {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(settleTime)
	r.start()
	for n := 1; n < r.Messages; n++ {
		due[n] = r.began.Sub(epoch) + time.Duration(n)*time.Second/time.Duration(r.Rate)
		time.Sleep(due[n] - time.Since(epoch))
		if err := sendNth(n); err != nil {
			return err
		}
	}
	if f.pending.Wait(); f.err != nil {
		return f.err
	}
	if err := tally.Wait(); err != nil {
		return err
	}
	latencies := make([]float32, r.Messages)
	for n := range latencies {
		latencies[n] = float32(arrived[n] - due[n])
	}
	r.summarize(latencies[1:])
	return nil
}
