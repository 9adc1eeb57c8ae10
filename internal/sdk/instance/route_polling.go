package instance

import (
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Nothing is pushed to clients, so a failover is only as quick as the next poll.
const (
	// Polls after a failure start at the first interval and slow down to the second.
	hurriedPoll = 50 * time.Millisecond
	urgentPoll  = 500 * time.Millisecond
	// pollCost stretches quick polls when many topics need them, to 200 requests a second in all.
	pollCost = 5 * time.Millisecond

	// A watched route is polled this often even when healthy, because nothing tells a consumer of new queues, or
	// of a broker that was away when it started. watchedCost stretches that to 10 requests a second in all.
	watchedPoll = 2 * time.Second
	watchedCost = 100 * time.Millisecond

	// hurryFor is how long a failure keeps polls quick, and awaitBrokerFor how long a broker that left the route does.
	hurryFor       = 5 * time.Second
	awaitBrokerFor = 10 * time.Minute
	// forgetAfter is how long a route that nobody reads or watches is kept.
	forgetAfter = 10 * time.Minute
)

type pollState struct {
	timer  *time.Timer
	dueAt  time.Time
	urgent bool
	failed bool // the last fetch found nothing
	usedAt time.Time

	hurriedSince, hurriedUntil time.Time

	brokers    int // the most that the route has had lately
	awaitUntil time.Time
}

func (s *pollState) noteBrokers(count int) {
	switch now := time.Now(); {
	case count >= s.brokers:
		s.brokers, s.awaitUntil = count, time.Time{}
	case now.After(s.awaitUntil):
		s.awaitUntil = now.Add(awaitBrokerFor)
	}
}

// Suspect refreshes a route at once and then quickly for a while. Calling it often is cheap.
func (in *MQClientInstance) Suspect(topic string) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	in.hurry(in.entry(topic))
}

// suspectAddr is Suspect for every route that names addr.
func (in *MQClientInstance) suspectAddr(addr string) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	for _, value := range in.routes.entries.Range {
		e := value.(*routeEntry)
		for _, named := range e.route.Load().members() {
			if named == addr {
				in.hurry(e)
			}
		}
	}
}

// hurry needs routes.mu.
func (in *MQClientInstance) hurry(e *routeEntry) {
	now := time.Now()
	if now.After(e.poll.hurriedUntil) {
		e.poll.hurriedSince = now
		in.startFetch(e)
	}
	e.poll.hurriedUntil = now.Add(hurryFor)
}

// schedulePoll needs routes.mu.
func (in *MQClientInstance) schedulePoll(e *routeEntry) {
	if in.ctx.Err() != nil {
		return
	}
	now, s := time.Now(), &e.poll
	wait := in.config.RouteInterval
	if len(e.watchers) > 0 {
		wait = min(wait, in.routes.watchedInterval())
	}
	hurried := now.Before(s.hurriedUntil)
	in.routes.setUrgent(s, hurried || now.Before(s.awaitUntil) || in.isDegraded(e))
	if s.urgent {
		quick := urgentPoll
		if hurried {
			quick = min(max(now.Sub(s.hurriedSince)/8, hurriedPoll), urgentPoll)
		}
		wait = min(wait, max(quick, time.Duration(in.routes.urgent)*pollCost))
	}
	s.dueAt = now.Add(wait)
	if s.timer == nil {
		s.timer = time.AfterFunc(wait, func() { in.pollDue(e) })
	} else {
		s.timer.Reset(wait)
	}
}

func (t *routeTable) watchedInterval() time.Duration {
	return max(watchedPoll, time.Duration(t.watched)*watchedCost)
}

func (t *routeTable) setUrgent(s *pollState, urgent bool) {
	switch {
	case urgent && !s.urgent:
		t.urgent++
	case !urgent && s.urgent:
		t.urgent--
	}
	s.urgent = urgent
}

// isDegraded reports whether someone waits for the topic to appear or for one of its masters to work.
func (in *MQClientInstance) isDegraded(e *routeEntry) bool {
	route := e.route.Load()
	if e.poll.failed && (route != nil || len(e.watchers) > 0) {
		return true
	}
	if route != nil {
		for _, broker := range route.Brokers {
			if broker.Master == "" || in.Unreachable(broker.Addrs[protocol.MasterID]) {
				return true
			}
		}
	}
	return false
}

func (in *MQClientInstance) pollDue(e *routeEntry) {
	in.routes.mu.Lock()
	defer in.routes.mu.Unlock()
	if in.routes.lookup(e.topic) != e {
		return
	}
	if e.used.Swap(false) || len(e.watchers) > 0 {
		e.poll.usedAt = time.Now()
	}
	if time.Since(e.poll.usedAt) < forgetAfter || e.fetch != nil {
		in.startFetch(e)
		return
	}
	in.routes.entries.Delete(e.topic)
	in.routes.setUrgent(&e.poll, false)
	in.replacePeers(e.route.Load(), nil)
}

func (t *routeTable) stopTimers() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, value := range t.entries.Range {
		if timer := value.(*routeEntry).poll.timer; timer != nil {
			timer.Stop()
		}
	}
}
