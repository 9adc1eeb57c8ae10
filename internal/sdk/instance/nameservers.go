package instance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	// hedgeAfter is how long one NameServer may be silent before the next is asked too.
	hedgeAfter = 300 * time.Millisecond
	// secondOpinionAfter is how long a NameServer that failed is left out when another has answered "no such topic".
	secondOpinionAfter = 10 * time.Second

	resolveInterval      = 30 * time.Second
	resolveRetryInterval = time.Second
)

type nameServers struct {
	mu         sync.Mutex
	addrs      []string // the one that answered last comes first; replaced, never changed
	failedAt   map[string]time.Time
	resolvedAt time.Time
	resolving  bool
}

// NameServers returns the addresses, sorted.
func (in *MQClientInstance) NameServers(ctx context.Context) ([]string, error) {
	if in.grpc != nil {
		return nil, errNoRemoting
	}
	addrs, err := in.nameServersByPreference(ctx)
	return slices.Sorted(slices.Values(addrs)), err
}

func (in *MQClientInstance) nameServersByPreference(ctx context.Context) ([]string, error) {
	if addrs := in.resolveIfOlder(resolveInterval); addrs != nil {
		return addrs, nil
	}
	return in.resolve(ctx)
}

// resolveIfOlder returns the current list, and renews it in the background so that a slow resolver delays nothing.
func (in *MQClientInstance) resolveIfOlder(age time.Duration) []string {
	ns := &in.nameServers
	ns.mu.Lock()
	addrs := ns.addrs
	renew := addrs != nil && !ns.resolving && time.Since(ns.resolvedAt) > age
	ns.resolving = ns.resolving || renew
	ns.mu.Unlock()
	if renew {
		in.spawn(func() {
			if _, err := in.resolve(in.ctx); err != nil && in.ctx.Err() == nil {
				in.Log().WithError(err).Warn("keeping the last list of NameServers")
			}
		})
	}
	return addrs
}

func (in *MQClientInstance) resolve(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, in.config.RequestTimeout)
	defer cancel()
	addrs, err := in.config.Resolve(ctx)
	if err == nil {
		addrs, err = ParseAddresses(strings.Join(addrs, ";"))
	}
	ns := &in.nameServers
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.resolvedAt, ns.resolving = time.Now(), false
	if err != nil {
		return nil, fmt.Errorf("rocketmq: find the NameServers: %w", err)
	}
	// Clients spread over the NameServers, and each stays with the one it has.
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	if len(ns.addrs) > 0 {
		addrs = withFirst(addrs, ns.addrs[0])
	}
	for _, old := range ns.addrs {
		if !slices.Contains(addrs, old) {
			delete(ns.failedAt, old)
			in.pool.Drop(old)
		}
	}
	ns.addrs = addrs
	return addrs, nil
}

func withFirst(addrs []string, first string) []string {
	if at := slices.Index(addrs, first); at > 0 {
		return slices.Concat(addrs[at:], addrs[:at])
	}
	return addrs
}

type nameServerAnswer struct {
	addr     string
	response *remoting.Command
	err      error
}

// CallNameServer returns the first success that any NameServer gives. It may send the request to several.
func (in *MQClientInstance) CallNameServer(ctx context.Context, request *remoting.Command) (*remoting.Command, error) {
	answer := in.askNameServers(ctx, request)
	switch {
	case in.IsProxy(answer.addr): // It has routes, but its caller could do nothing with one.
		return nil, noAdministration(answer.addr)
	case answer.err != nil:
		return nil, answer.err
	}
	return answer.response, nil
}

func (in *MQClientInstance) askNameServers(ctx context.Context, request *remoting.Command) nameServerAnswer {
	if in.grpc != nil {
		return nameServerAnswer{err: errNoRemoting}
	}
	waiting, err := in.nameServersByPreference(ctx)
	if err != nil {
		return nameServerAnswer{err: err}
	}
	request = request.Clone() // Calls that lose the race outlive this one.
	answers := make(chan nameServerAnswer, len(waiting))
	hedge := time.NewTimer(hedgeAfter)
	defer hedge.Stop()
	var failures error
	var notFound nameServerAnswer
	for running := 0; running > 0 || len(waiting) > 0; {
		if len(waiting) > 0 {
			addr := waiting[0]
			waiting = waiting[1:]
			if !in.spawn(func() { answers <- in.askNameServer(addr, request) }) {
				return nameServerAnswer{err: ErrClosed}
			}
			running++
			hedge.Reset(hedgeAfter)
		}
		select {
		case <-ctx.Done():
			return nameServerAnswer{err: errors.Join(fmt.Errorf("rocketmq: wait for a NameServer: %w", ctx.Err()), failures)}
		case <-hedge.C:
			if notFound.err != nil && len(waiting) == 0 {
				return notFound
			}
		case answer := <-answers:
			running--
			switch {
			case answer.err == nil:
				in.nameServers.prefer(answer.addr)
				return answer
			case errors.Is(answer.err, ErrTopicNotFound):
				if notFound.err == nil {
					in.nameServers.prefer(answer.addr)
				}
				// One that has just restarted knows no topics, so the others are asked too.
				notFound, waiting = answer, in.nameServers.withoutFailed(waiting)
				hedge.Reset(hedgeAfter)
			case answer.response != nil && !isBusy(answer.response.Code):
				return answer
			default:
				failures = errors.Join(failures, answer.err)
			}
		}
	}
	if notFound.err != nil {
		return notFound
	}
	in.resolveIfOlder(resolveRetryInterval)
	return nameServerAnswer{err: fmt.Errorf("%w: %w", ErrNoNameServer, failures)}
}

func isBusy(code int32) bool {
	return code == protocol.SystemError || code == protocol.SystemBusy || code == protocol.GoAway
}

func (in *MQClientInstance) askNameServer(addr string, request *remoting.Command) nameServerAnswer {
	response, err := in.Call(in.ctx, addr, request)
	if in.nameServers.record(addr, err) && in.ctx.Err() == nil {
		in.Emit(logrus.WarnLevel, Event{Kind: EventNameServerUnreachable, Address: addr, Err: err, Detail: "a NameServer does not answer"})
	}
	if err == nil {
		err = in.identify(addr, request, response)
	}
	if err == nil {
		err = in.Refusal(addr, response)
	}
	return nameServerAnswer{addr, response, err}
}

// record notes the outcome of a call, and reports whether it is the first failure in a row.
func (ns *nameServers) record(addr string, err error) (firstFailure bool) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if err == nil {
		delete(ns.failedAt, addr)
		return false
	}
	if ns.failedAt == nil {
		ns.failedAt = make(map[string]time.Time)
	}
	_, failedBefore := ns.failedAt[addr]
	ns.failedAt[addr] = time.Now()
	return !failedBefore
}

func (ns *nameServers) prefer(addr string) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.addrs = withFirst(ns.addrs, addr)
}

func (ns *nameServers) withoutFailed(addrs []string) []string {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool { return time.Since(ns.failedAt[addr]) < secondOpinionAfter })
}
