package outbox

import (
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// leastPatience keeps the jitter of a fast link from making stragglers.
	leastPatience = 20 * time.Millisecond
	// stragglerBytes bounds the messages of all stragglers. Each counts as at least leastRunBytes.
	stragglerBytes = 64 << 20
	leastRunBytes  = 16 << 10
)

var errAbandoned = errors.New("given up, because too many sends wait for an answer")

// patience is how long a page waits for its next successful send. It grows with the last one's time, so that a link
// which is slow for all keys makes no stragglers.
func patience(sendTime time.Duration) time.Duration { return max(2*sendTime, leastPatience) }

// stragglers are the runs that go on sending after their page has ended. Their rows are held, which keeps their
// keys' later rows behind them, and the held pages skip those keys, which saves duplicates.
type stragglers struct {
	ended chan struct{} // gets a signal after one has ended

	mu    sync.Mutex
	byKey map[int64]*run
	bytes int
}

func newStragglers() *stragglers {
	return &stragglers{ended: make(chan struct{}, 1), byKey: make(map[int64]*run)}
}

// await waits until a page's runs have ended or quiet fires. It returns the page with a waiting run in place of each straggler.
func (s *stragglers) await(runs []*run, quiet <-chan time.Time) []*run {
	awaitRuns(runs, quiet)
	page := slices.Clone(runs)
	var rest []*run
	for i, key := range runs {
		switch {
		case key.hasEnded():
		case key.waits || len(key.rows) == 0: // It sends nothing.
			rest = append(rest, key)
		case s.add(key):
			page[i] = &run{keyHash: key.keyHash, rows: key.rows, waits: true}
		default:
			// With no room, a new row is given up. It may still be stored, but its key goes on only once it is sent again.
			// A held row is waited for, or a slow broker would never get it.
			if !key.rows[0].held {
				key.abandon(errAbandoned)
			}
			rest = append(rest, key)
		}
	}
	awaitRuns(rest, nil)
	return page
}

func awaitRuns(runs []*run, limit <-chan time.Time) {
	for _, key := range runs {
		select {
		case <-key.done:
		case <-limit:
			return
		}
	}
}

// add reports whether there was room. A key has one straggler at most.
func (s *stragglers) add(key *run) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes := s.bytes + runBytes(key)
	if bytes > stragglerBytes || s.byKey[key.keyHash] != nil {
		return false
	}
	s.byKey[key.keyHash], s.bytes = key, bytes
	go func() {
		<-key.done
		select {
		case s.ended <- struct{}{}:
		default:
		}
	}()
	return true
}

func runBytes(key *run) (bytes int) {
	for _, r := range key.rows {
		bytes += len(r.header) + len(r.body)
	}
	return max(bytes, leastRunBytes)
}

// skip makes the runs wait whose keys have a straggler.
func (s *stragglers) skip(runs []*run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range runs {
		key.waits = key.waits || s.byKey[key.keyHash] != nil
	}
}

// takeEnded removes and returns those that have ended.
func (s *stragglers) takeEnded() (ended []*run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for keyHash, key := range s.byKey {
		if key.hasEnded() {
			delete(s.byKey, keyHash)
			ended, s.bytes = append(ended, key), s.bytes-runBytes(key)
		}
	}
	return ended
}

func (s *stragglers) none() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byKey) == 0
}
