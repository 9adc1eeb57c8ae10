package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

// A round of sending ends early at either limit, which bounds the use of the disk.
const maxRoundBytes, maxRoundMessages = 512 << 20, 1 << 20

// topic holds the messages numbered from 0 to messages-1.
type topic struct {
	name     string
	messages int
}

// pairing is one client at work on one server.
type pairing struct {
	run      *run
	server   *server
	scenario scenario
	client   client
	worker   *worker
	topic    *topic
}

// pairings returns the chosen clients of a scenario on one server, with the backlog that they need.
func (r *run) pairings(ctx context.Context, server *server, s scenario) (pairings []*pairing, err error) {
	var backlog *topic
	if s.work.Drains() {
		if backlog, err = r.fill(ctx, server, s); err != nil {
			return nil, err
		}
	}
	for _, c := range r.selected(s, server.kind) {
		pairings = append(pairings, &pairing{run: r, server: server, scenario: s, client: c, topic: backlog})
	}
	return pairings, nil
}

// measure runs the pairings in turn, round after round, so that a slow spell of the machine hits them all.
// The first round is not recorded. A client's results count only once its messages have all been read back.
func (r *run) measure(ctx context.Context, pairings []*pairing) error {
	for _, p := range pairings {
		defer p.close()
	}
	samples, failures := make([][]sample, len(pairings)), make([]error, len(pairings))
	for round := range 1 + r.Rounds {
		for i, p := range pairings {
			switch {
			case failures[i] != nil, p.scenario.isSteady() && round != 1:
			case round > 0:
				got, err := p.timedRound(ctx)
				samples[i], failures[i] = append(samples[i], got), err
			case !p.scenario.cold:
				_, failures[i] = p.round(ctx, r.Round/2)
			}
			p.server.settle()
		}
	}
	for i, p := range pairings {
		k := key{p.scenario.name, p.server.kind, p.client}
		if failures[i] == nil && p.scenario.work.Sends() && p.server.kind != noBroker {
			failures[i] = p.readBack(ctx)
		}
		if failures[i] != nil {
			failures[i] = fmt.Errorf("%s: %w", k, failures[i])
			continue
		}
		r.results.samples[k] = samples[i]
		r.logf("%-32s %s", k, r.results.summary(k))
	}
	return errors.Join(failures...)
}

func (p *pairing) timedRound(ctx context.Context) (sample, error) {
	if p.scenario.cold {
		p.close()
		if p.server.chill != nil {
			if err := p.server.chill(ctx); err != nil {
				return sample{}, err
			}
		}
	}
	return p.round(ctx, p.run.Round)
}

// round sends for the given time, or has a new group consume the whole topic.
func (p *pairing) round(ctx context.Context, duration time.Duration) (sample, error) {
	size := p.scenario.bodySize()
	return p.do(ctx, duration, min(maxRoundMessages, maxRoundBytes/size))
}

func (p *pairing) do(ctx context.Context, duration time.Duration, mostSends int) (sample, error) {
	if err := p.prepare(ctx); err != nil {
		return sample{}, err
	}
	s := p.scenario
	job := load.Job{Work: s.work, NameServer: p.server.addr, Topic: p.topic.name, Group: p.run.newName(), Messages: p.topic.messages}
	job.Heap, job.GRPC, job.Tuned = s.heap, p.server.kind.speaksGRPC(), p.client == javaTuned
	job.Ordered, job.Handler, job.Outliers, job.Groups, job.Keys, job.Rate = s.ordered, s.handler, s.outliers, s.groups, s.keys, s.rate
	var onStart func() error
	switch {
	case s.work == load.Latency:
		job.Size, job.Messages = s.bodySize(), 2+int(3*duration.Seconds()*float64(s.rate))
		defer func() { p.topic = nil }()
	case s.restart:
		onStart = func() error { return p.restartAndSend(ctx) }
	case s.work == load.Groups:
		job.Duration = 30 * duration
	case s.handler > 0:
		job.Duration = 4 * duration
	}
	if relay := p.server.relay; relay != nil {
		relay.roundTrip.Store(int64(s.roundTrip))
		defer relay.roundTrip.Store(0)
	}
	if p.client == sdkBatched {
		job.Work = load.SendBatched
	}
	if s.work == load.Pop {
		if err := p.server.createPopGroup(ctx, job.Group, job.Topic); err != nil {
			return sample{}, err
		}
	}
	if s.work.Sends() {
		job.First, job.Messages, job.Size, job.Callers, job.Duration = p.topic.messages, mostSends, s.bodySize(), s.callers, duration
	}
	got, err := p.worker.do(ctx, job, p.server, onStart)
	if s.work.Sends() {
		p.topic.messages += 1 + got.messages
	}
	return got, err
}

func (p *pairing) restartAndSend(ctx context.Context) error {
	if err := p.server.chill(ctx); err != nil {
		return err
	}
	sender := pairing{run: p.run, server: p.server, scenario: scenario{work: load.Send}, client: sdk, topic: p.topic}
	defer sender.close()
	_, err := sender.do(ctx, 0, 1)
	return err
}

// prepare makes the topic and the client's process, if they are missing.
func (p *pairing) prepare(ctx context.Context) (err error) {
	r := p.run
	if p.topic == nil {
		p.topic = &topic{name: r.newName()}
		if err := p.server.createTopic(ctx, p.topic.name, p.scenario.queueCount()); err != nil {
			return err
		}
	}
	switch {
	case p.client.isJava() && r.java == nil:
		r.java, err = r.startWorker(ctx, java, p.server.kind)
	case p.client.isJava() && r.java.dead():
		return errors.New("the warm Java client was lost to an earlier failure")
	case !p.client.isJava() && p.worker == nil:
		p.worker, err = r.startWorker(ctx, p.client, p.server.kind)
	}
	if p.client.isJava() {
		p.worker = r.java
	}
	return err
}

func (p *pairing) close() {
	if p.worker != nil && !p.client.isJava() {
		p.worker.Kill()
	}
	p.worker = nil
}

// readBack fails unless a consumer gets every message that was acknowledged.
func (p *pairing) readBack(ctx context.Context) error {
	reader := pairing{run: p.run, server: p.server.direct(), scenario: scenario{work: load.Push}, client: sdk, topic: p.topic}
	defer reader.close()
	_, err := reader.round(ctx, 0)
	return err
}

// fill returns a new topic with the backlog that s consumes.
func (r *run) fill(ctx context.Context, server *server, s scenario) (*topic, error) {
	messages := int(s.backlogs * float64(r.Backlog))
	filler := pairing{run: r, server: server.direct(), scenario: scenario{work: load.Send, callers: min(128, 16<<20/s.bodySize()), queues: s.queues, size: s.size}, client: sdkBatched}
	defer filler.close()
	_, err := filler.do(ctx, time.Hour, messages)
	return filler.topic, err
}

// warmUp loads the broker and the Java client until their code is compiled. The other clients and kinds of work go
// first, because a JVM throws compiled code away when it meets a new path.
func (r *run) warmUp(ctx context.Context, server *server, chosen []scenario) error {
	r.logf("warming up on %s", server.kind)
	sending := scenario{work: load.Send, callers: 64}
	others := []client{sdk, sdkBatched, clientGo}
	if server.kind == proxy {
		others = []client{sdk, grpcGo}
	}
	for _, c := range others {
		if err := r.exercise(ctx, &pairing{server: server, scenario: sending, client: c}, r.WarmUp/30); err != nil {
			return err
		}
	}
	for _, work := range []load.Work{load.Push, load.Pop} {
		if !slices.ContainsFunc(chosen, func(s scenario) bool { return s.work == work }) {
			continue
		}
		consuming := scenario{work: work, backlogs: 0.2}
		if server.kind == proxy {
			consuming.backlogs = 0.05
		}
		backlog, err := r.fill(ctx, server, consuming)
		if err == nil {
			err = r.exercise(ctx, &pairing{server: server, scenario: consuming, client: java, topic: backlog}, r.WarmUp/6)
		}
		if err != nil {
			return err
		}
	}
	if server.kind == distant {
		sending.work = load.SendAsync
	}
	return r.exercise(ctx, &pairing{server: server, scenario: sending, client: java}, r.WarmUp)
}

// exercise repeats rounds for about the given time.
func (r *run) exercise(ctx context.Context, p *pairing, duration time.Duration) error {
	p.run = r
	defer p.close()
	var rates []string
	for end := time.Now().Add(duration); time.Now().Before(end); {
		got, err := p.round(ctx, min(duration, 3*r.Round))
		if err != nil {
			return fmt.Errorf("warm up with %s: %w", p.client, err)
		}
		rates = append(rates, figure(got.rate))
	}
	r.logf("  %s, %s: %v/s", p.client, p.scenario.work, rates)
	return nil
}
