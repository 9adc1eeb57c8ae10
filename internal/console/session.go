package console

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

const (
	producerGroup = "rmq-console"
	// maxParallel bounds the calls that one page makes at once.
	maxParallel = 16
)

// session is a client, with all that was learnt through it. Visitors share one.
type session struct {
	config   *Config
	client   *rocketmq.Client
	admin    *admin.Admin
	producer func() (*producer.DefaultProducer, error)

	brokers      cached[brokersView]
	findings     cached[[]admin.Finding]
	topics       cached[[]admin.Topic]
	usage        cached[[]admin.TopicUsage]
	groups       cached[[]admin.Group]
	allProgress  cached[allProgress]
	backlogs     cached[[]backlog]
	letterCounts cached[[]admin.LetterCount]

	trafficHistory history[traffic]
	lagHistory     history[int64]
}

// newSession goes on from the Admin of an earlier session, if there was one.
func newSession(config *Config, earlier *admin.Admin) (*session, error) {
	client, err := config.Connect()
	if err != nil {
		return nil, err
	}
	s := &session{config: config, client: client, admin: admin.New(client)}
	if earlier != nil {
		s.admin = earlier.WithClient(client)
	}
	s.producer = sync.OnceValues(func() (*producer.DefaultProducer, error) {
		return producer.New(client, producer.WithGroup(producerGroup))
	})
	s.brokers.init(time.Second, s.fetchBrokers)
	s.findings.init(10*time.Second, func(ctx context.Context) ([]admin.Finding, error) { return s.admin.Diagnose(ctx) })
	s.topics.init(2*time.Second, func(ctx context.Context) ([]admin.Topic, error) { return s.admin.Topics(ctx) })
	s.usage.init(2*time.Second, func(ctx context.Context) ([]admin.TopicUsage, error) { return s.admin.TopicUsage(ctx) })
	s.groups.init(2*time.Second, func(ctx context.Context) ([]admin.Group, error) { return s.admin.Groups(ctx) })
	s.allProgress.init(time.Second, s.fetchAllProgress)
	s.backlogs.init(10*time.Second, s.fetchBacklogs)
	s.letterCounts.init(2*time.Second, func(ctx context.Context) ([]admin.LetterCount, error) { return s.admin.CountLetters(ctx) })
	return s, nil
}

// forget drops what a change may have made untrue.
func (s *session) forget() {
	s.topics.forget()
	s.usage.forget()
	s.groups.forget()
	s.allProgress.forget()
	s.backlogs.forget()
	s.letterCounts.forget()
}

// isApache reports whether some broker is not the bundled one, which alone measures its topics.
func (s *session) isApache(ctx context.Context) bool {
	_, err := s.usage.get(ctx)
	return errors.Is(err, rocketmq.ErrUnsupported)
}

// sessions opens a session for the first visitor, and closes it when it has been idle.
type sessions struct {
	config    *Config
	idleAfter time.Duration

	mu      sync.Mutex
	current *session
	users   int
	idle    *time.Timer
	closed  bool
	// admin is the latest session's. It outlasts that, since it knows the brokers and one may stop at night.
	admin *admin.Admin
}

func (p *sessions) acquire() (_ *session, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, rocketmq.ErrClosed
	}
	if p.current == nil {
		if p.current, err = newSession(p.config, p.admin); err != nil {
			return nil, err
		}
		p.admin = p.current.admin
	}
	p.users++
	return p.current, nil
}

func (p *sessions) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users--
	switch {
	case p.closed:
	case p.idle == nil:
		p.idle = time.AfterFunc(p.idleAfter, p.expire)
	default:
		p.idle.Reset(p.idleAfter)
	}
}

func (p *sessions) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		_ = p.drop(ctx) // it has no sends to lose, and nobody to tell
	}
}

func (p *sessions) close(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.idle != nil {
		p.idle.Stop()
	}
	return p.drop(ctx)
}

func (p *sessions) drop(ctx context.Context) error {
	s := p.current
	if p.current = nil; s == nil {
		return nil
	}
	return s.client.Close(ctx)
}

// inParallel returns the results in the order of the items, and the worst of the errors.
func inParallel[In, Out any](items []In, work func(In) (Out, error)) ([]Out, error) {
	results, errs := syncx.Map(maxParallel, items, work)
	return results, worstError(errs...)
}

// worstError returns the first fatal error, or else one that names each failed server once.
func worstError(errs ...error) error {
	var failures []admin.Failure
	for _, err := range errs {
		if isFatal(err) {
			return err
		}
		for _, f := range failuresOf(err) {
			if !slices.ContainsFunc(failures, func(g admin.Failure) bool { return g.Broker == f.Broker && g.Address == f.Address }) {
				failures = append(failures, f)
			}
		}
	}
	if failures == nil {
		return nil
	}
	return &admin.PartialError{Failures: failures}
}
