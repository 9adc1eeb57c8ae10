package replica

import (
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// genesis is where every group's log starts.
func genesis() point { return point{Index: 1, Term: 1} }

func (p point) snapshot() raftpb.Snapshot {
	members := raftpb.ConfState{}
	for id := range uint64(Size) {
		members.Voters = append(members.Voters, id+1)
	}
	return raftpb.Snapshot{Data: encode(p.Offset), Metadata: raftpb.SnapshotMetadata{Index: p.Index, Term: p.Term, ConfState: members}}
}

func pointOf(s *raftpb.Snapshot) (point, error) {
	offset, err := decode[int64](s.Data)
	return point{s.Metadata.Index, s.Metadata.Term, offset}, err
}

// persist writes what Raft asks for. All that arrives during one sync shares the next.
func (g *Group) persist() error {
	for {
		select {
		case <-g.ctx.Done():
			return nil
		case <-g.appends.filled:
		}
		requests := g.appends.take()
		if err := g.save(requests); err != nil {
			return fmt.Errorf("writing the Raft log: %w", err)
		}
		g.respond(requests...)
	}
}

func (g *Group) respond(requests ...raftpb.Message) {
	for _, request := range requests {
		for _, m := range request.Responses {
			g.deliver(m)
		}
	}
}

func (g *Group) save(requests []raftpb.Message) (err error) {
	g.journalMu.Lock()
	defer g.journalMu.Unlock()
	state, reset := g.journal.state, false
	var entries []raftpb.Entry
	for _, m := range requests {
		if m.Term != 0 {
			state.Term, state.Vote = m.Term, m.Vote
		}
		if m.Snapshot != nil {
			if state.Snapshot, err = pointOf(m.Snapshot); err != nil {
				return err
			}
			entries, reset = nil, true
		}
		entries = append(entries, m.Entries...)
	}
	if err := g.journal.save(state, reset, entries); err != nil {
		return err
	}
	for _, m := range requests {
		if m.Snapshot != nil {
			err = g.memory.ApplySnapshot(*m.Snapshot)
		}
		if err = errors.Join(err, g.memory.Append(m.Entries)); err != nil {
			return err
		}
	}
	if reset {
		g.advance(state.Snapshot)
	}
	return nil
}

func (g *Group) advance(to point) {
	g.update(func(v *view) {
		if to.Index > v.applied.Index {
			v.applied = to
		}
	})
}

// apply gives the store what is committed, and lets it lead while Raft does.
func (g *Group) apply() error {
	role := Role{Member: true}
	defer func() {
		g.opts.Store.Resign()
		g.opts.OnRole(Role{})
	}()
	g.opts.OnRole(role)
	var last point
	for {
		select {
		case <-g.ctx.Done():
			return nil
		case <-g.applies.filled:
		}
		requests, v := g.applies.take(), g.current()
		if role.Term != 0 && (!v.leading || v.term != role.Term) {
			g.opts.Store.Resign()
			role.Term = 0
			g.opts.OnRole(role)
		}
		for _, m := range requests {
			for _, e := range m.Entries {
				if err := g.applyEntry(e); err != nil {
					return fmt.Errorf("applying Raft entry %d: %w", e.Index, err)
				}
				last = point{Index: e.Index, Term: e.Term}
			}
			g.respond(m)
		}
		// A leader's first entry commits after everything that earlier leaders may have acknowledged.
		if role.Term == 0 && v.leading && last.Term == v.term {
			role.Term = v.term
			g.opts.Store.Lead(role.Term)
			g.opts.OnRole(role)
		}
	}
}

func (g *Group) applyEntry(e raftpb.Entry) error {
	// Only this goroutine moves the applied point past an entry, and a snapshot moves it before any entry that follows.
	at := point{e.Index, e.Term, g.current().applied.Offset}
	if len(e.Data) > 0 {
		offset, entries, err := decodeProposal(e.Data)
		if err == nil {
			err = g.opts.Store.Follow(e.Term, offset, entries)
		}
		if err != nil {
			return err
		}
		at.Offset = offset + int64(len(entries))
	}
	g.advance(at)
	if g.sinceSnapshot.Add(int64(entryCost+len(e.Data))) >= g.opts.SnapshotBytes {
		g.maintenanceWanted.Raise()
	}
	return nil
}

// maintain does the work that may take long.
func (g *Group) maintain() error {
	inspect := time.NewTicker(g.opts.ElectionTimeout)
	defer inspect.Stop()
	for {
		select {
		case <-g.ctx.Done():
			return nil
		case <-inspect.C: // A leader whose store has failed proposes nothing, and so would never find out.
			if err := g.opts.Store.Failure(); err != nil {
				return err
			}
		case <-g.maintenanceWanted:
		}
		if m := g.offered.Swap(nil); m != nil {
			at, err := pointOf(m.Snapshot)
			if err == nil {
				err = g.catchUp(at.Offset)
			}
			if err != nil {
				return err
			}
			g.inbox.put(event{message: *m})
		}
		if g.sinceSnapshot.Load() >= g.opts.SnapshotBytes {
			if err := g.takeSnapshot(); err != nil {
				return fmt.Errorf("shortening the Raft log: %w", err)
			}
		}
	}
}

// takeSnapshot lets the journal forget what the store has on disk. Memory keeps one more stretch, for slow followers.
func (g *Group) takeSnapshot() error {
	g.sinceSnapshot.Store(0)
	at := g.current().applied
	if err := g.opts.Store.Sync(); err != nil {
		return err
	}
	g.journalMu.Lock()
	defer g.journalMu.Unlock()
	state, snapshot := g.journal.state, at.snapshot()
	_, err := g.memory.CreateSnapshot(at.Index, &snapshot.Metadata.ConfState, snapshot.Data)
	if errors.Is(err, raft.ErrSnapOutOfDate) {
		return nil
	}
	g.inbox.put(event{compact: state.Snapshot.Index})
	state.Snapshot = at
	return errors.Join(err, g.journal.save(state, false, nil))
}
