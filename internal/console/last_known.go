package console

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
)

// What is kept for an outage.
const (
	maxKnownAnswers = 256
	maxKnownBytes   = 32 << 20
)

// lastKnown has the latest whole answer to each recent request. It outlasts sessions, since an outage may come at night.
type lastKnown struct {
	mu      sync.Mutex
	answers []knownAnswer // oldest first
	bytes   int
}

type knownAnswer struct {
	request string
	at      time.Time
	data    json.RawMessage
}

func (a knownAnswer) size() int { return len(a.request) + len(a.data) }

func (k *lastKnown) put(request string, data json.RawMessage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := k.index(request); i >= 0 {
		k.drop(i)
	}
	latest := knownAnswer{request, time.Now(), data}
	k.answers, k.bytes = append(k.answers, latest), k.bytes+latest.size()
	for len(k.answers) > maxKnownAnswers || k.bytes > maxKnownBytes {
		k.drop(0)
	}
}

func (k *lastKnown) get(request string) (knownAnswer, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := k.index(request); i >= 0 {
		return k.answers[i], true
	}
	return knownAnswer{}, false
}

func (k *lastKnown) index(request string) int {
	return slices.IndexFunc(k.answers, func(a knownAnswer) bool { return a.request == request })
}

func (k *lastKnown) drop(i int) {
	k.bytes -= k.answers[i].size()
	k.answers = slices.Delete(k.answers, i, i+1)
}

// isOutage reports whether a view has nothing to show because the cluster, or every broker of it, does not answer.
func (s *session) isOutage(ctx context.Context, err error) bool {
	if err == nil || statusOf(err) != http.StatusBadGateway || errors.Is(err, rocketmq.ErrPermissionDenied) {
		return false
	}
	if isFatal(err) {
		return true
	}
	brokers, _ := s.admin.Brokers(ctx) // a failure leaves none
	return !slices.ContainsFunc(brokers, func(b admin.Broker) bool {
		return !slices.ContainsFunc(failuresOf(err), func(f admin.Failure) bool {
			return f.Address == b.Address && !errors.Is(f.Err, admin.ErrMoreMatches)
		})
	})
}
