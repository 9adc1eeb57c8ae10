package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// report is what a replica tells one that wants to join.
type report struct {
	// Fresh says that it has never seen an election and stores nothing.
	Fresh           bool
	Joined, Leading bool
	Term, LastIndex uint64
	Applied         point
}

func (g *Group) report() report {
	v := g.current()
	return report{
		Fresh:  v.term <= genesis().Term && g.opts.Store.End() == 0,
		Joined: v.joined, Leading: v.leading, Term: v.term, LastIndex: v.lastIndex, Applied: v.applied,
	}
}

// join returns once the replica may vote: it has a journal, and its store has what that journal has forgotten.
func (g *Group) join() error {
	state := g.journal.state
	isNew := state.Term == 0
	if isNew {
		var err error
		if state, err = g.findStart(); err != nil {
			return err
		}
	}
	if err := g.catchUp(state.Snapshot.Offset); err != nil {
		return err
	}
	if isNew {
		if err := errors.Join(g.journal.save(state, true, nil), g.load(nil)); err != nil {
			return err
		}
	}
	g.update(func(v *view) { v.joined = true })
	return nil
}

// findStart gives a replica with no journal a state to start from. It cannot know whether it is new or has lost its
// disk, and with it votes and confirmations that the others count on. So it asks both of them. Either the whole group
// is new, or it starts with its vote in the newest term spent, past every entry that the leader of that term had
// when first asked. Nothing that it once promised is then broken.
func (g *Group) findStart() (durable, error) {
	var first report // of the present leader
	var err error
	for wait := g.newWait("a replica without data joins only once both others answer; waiting"); wait(err); {
		var reports []report
		if reports, err = g.gatherReports(); err != nil {
			continue
		}
		fresh, joined := g.report().Fresh, true
		var newest uint64
		var leader report
		for _, r := range reports {
			fresh, joined, newest = fresh && r.Fresh, joined && r.Joined, max(newest, r.Term)
			if r.Leading && r.Term > leader.Term {
				leader = r
			}
		}
		if fresh {
			return durable{Term: genesis().Term, Snapshot: genesis()}, nil
		}
		if !joined || !leader.Leading || leader.Term != newest {
			err = errors.New("the other two replicas have no leader")
			continue
		}
		if first.Term != leader.Term {
			first = leader
		}
		if leader.Applied.Index >= first.LastIndex {
			return durable{Term: newest, Vote: g.id, Snapshot: leader.Applied}, nil
		}
		err = errors.New("the leader has not yet committed its log")
	}
	return durable{}, g.ctx.Err()
}

// newWait returns a function that paces attempts, and logs the last one's error once they have failed for a while.
// It returns false when the group stops.
func (g *Group) newWait(warning string) func(last error) bool {
	var began time.Time
	warned := false
	return func(last error) bool {
		if began.IsZero() {
			began = time.Now()
			return g.ctx.Err() == nil
		}
		if !warned && time.Since(began) > 2*time.Second {
			warned = true
			g.opts.Log.WithError(last).Warn(warning)
		}
		return syncx.Sleep(g.ctx, min(retryPause+time.Since(began)/10, g.opts.ElectionTimeout)) == nil
	}
}

func (g *Group) gatherReports() (reports []report, err error) {
	for _, r := range g.remotes {
		l, err := g.dial(r)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, err)
		}
		_, body, err := l.ask(packetReport, nil)
		l.close()
		answer, malformed := decode[report](body)
		if err != nil || malformed != nil {
			return nil, fmt.Errorf("%s: %w", r.Name, errors.Join(err, malformed))
		}
		reports = append(reports, answer)
	}
	return reports, nil
}

// catchUp copies the log from any peer that has it, until the store has it on disk up to offset.
func (g *Group) catchUp(offset int64) error {
	s := g.opts.Store
	reached := func() bool { return s.End() >= offset && s.Whole() }
	var err error
	for wait := g.newWait("cannot copy the log from another replica; trying until one answers"); !reached(); {
		if !wait(err) {
			return g.ctx.Err()
		}
		err = nil
		for _, r := range g.remotes {
			if reached() {
				break
			}
			failed := g.copyFrom(r, reached)
			if errors.Is(failed, store.ErrWriteFailed) || errors.Is(failed, store.ErrNewerFormat) {
				return failed
			}
			err = errors.Join(err, failed)
		}
	}
	return s.Sync()
}

func (g *Group) copyFrom(r *remote, reached func() bool) error {
	l, err := g.dial(r)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	}
	defer l.close()
	for s := g.opts.Store; !reached(); {
		offset := s.End()
		kind, body, err := l.ask(packetEntries, encode(offset))
		switch {
		case err != nil:
		case kind == packetBase:
			g.opts.Log.WithField("peer", r.Name).Info("the log that this replica lacks has expired; replacing its store")
			err = s.Install(body)
		case len(body) == 0:
			err = fmt.Errorf("its log ends by offset %d", offset)
		default:
			err = s.Follow(0, offset, body)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	return nil
}
