package replica

import (
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
)

const (
	// Fine ticks make it rare for two followers to time out together.
	electionTicks  = 50
	heartbeatTicks = 5
	// staggerTicks separates the replicas' early campaigns.
	staggerTicks = 4

	maxInflightMessages = 256
	maxInflightBytes    = 16 << 20
)

// event is work for the Raft node. One field is set.
type event struct {
	message raftpb.Message
	// lost is a peer whose connection has closed.
	lost uint64
	// compact is the index up to which memory may forget the log.
	compact uint64
}

// nodeLoop is the state of the goroutine that owns the Raft node.
type nodeLoop struct {
	*Group
	node *raft.RawNode
	// campaignIn counts the ticks to an early campaign, for as long as the term is vacatedTerm and has no leader.
	campaignIn  int
	vacatedTerm uint64
}

func (g *Group) runNode() (err error) {
	defer func() {
		// That is how Raft reports a log that contradicts what this replica once confirmed.
		if broken := recover(); broken != nil {
			err = fmt.Errorf("the Raft log is not what the group knows it to be (%v): %s", broken, g.rejoinAdvice())
		}
	}()
	p := nodeLoop{Group: g}
	p.node, err = raft.NewRawNode(&raft.Config{
		ID: g.id, Storage: g.memory, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		MaxSizePerMsg: chunkBytes, MaxCommittedSizePerReady: maxInflightBytes,
		MaxInflightMsgs: maxInflightMessages, MaxInflightBytes: maxInflightBytes,
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true, DisableProposalForwarding: true,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		return err
	}
	if v := g.current(); v.term == genesis().Term { // A new group need not wait for a leader that it never had.
		p.campaignSoon(v.term, g.id-1)
	}
	ticker := time.NewTicker(g.opts.ElectionTimeout / electionTicks)
	defer ticker.Stop()
	for err == nil {
		select {
		case <-g.ctx.Done():
			return nil
		case <-ticker.C:
			p.tick()
		case <-g.inbox.filled:
		case <-g.opts.Store.Staged():
		}
		for _, e := range g.inbox.take() {
			p.handle(e)
		}
		err = p.propose()
		p.dispatch()
	}
	return err
}

func (p *nodeLoop) tick() {
	p.node.Tick()
	if p.campaignIn == 0 {
		return
	}
	if s := p.node.BasicStatus(); s.Term != p.vacatedTerm || s.Lead != raft.None {
		p.campaignIn = 0
	} else if p.campaignIn--; p.campaignIn == 0 {
		_ = p.node.Campaign() // It starts with a pre-vote, which a leader that lives survives.
		p.campaignIn = Size * staggerTicks
	}
}

func (p *nodeLoop) handle(e event) {
	switch {
	case e.lost != 0:
		if s := p.node.BasicStatus(); s.Lead == e.lost {
			_ = p.node.ForgetLeader()
			p.campaignSoon(s.Term, (p.id+Size-e.lost)%Size-1)
		}
	case e.compact != 0:
		// It fails only if a leader's snapshot has come first.
		_ = p.memory.Compact(min(e.compact, p.node.BasicStatus().Applied))
	default:
		_ = p.node.Step(e.message) // It refuses only what no longer matters.
		if m := e.message; m.Type == raftpb.MsgVoteResp && m.Reject {
			if s := p.node.BasicStatus(); s.RaftState == raft.StateCandidate && s.Term == m.Term {
				p.campaignSoon(s.Term, p.id) // A split vote would cost another whole timeout.
			}
		}
	}
}

// campaignSoon plans an early campaign. Replicas with different turns do not campaign at once.
func (p *nodeLoop) campaignSoon(term, turn uint64) {
	p.vacatedTerm, p.campaignIn = term, 1+int(turn)*staggerTicks
}

// propose must lose nothing: each proposal's log offset builds on the one before.
func (p *nodeLoop) propose() error {
	s := p.node.BasicStatus()
	for s.RaftState == raft.StateLeader {
		offset, entries := p.opts.Store.TakeStaged(s.Term, chunkBytes)
		if len(entries) == 0 {
			break
		}
		if err := p.node.Propose(encodeProposal(offset, entries)); err != nil {
			return fmt.Errorf("proposing entries: %w", err)
		}
	}
	return nil
}

func (p *nodeLoop) dispatch() {
	for p.node.HasReady() {
		ready, s := p.node.Ready(), p.node.BasicStatus()
		// The view changes first, so that apply resigns before it sees another leader's entries.
		var changed bool
		p.update(func(v *view) {
			changed = v.term != s.Term || v.leader != s.Lead
			v.term, v.leader, v.leading = s.Term, s.Lead, s.RaftState == raft.StateLeader
			if n := len(ready.Entries); n > 0 {
				v.lastIndex = ready.Entries[n-1].Index
			}
		})
		if changed {
			p.applies.put()
		}
		for _, m := range ready.Messages {
			p.deliver(m)
			if m.Type == raftpb.MsgSnap {
				// The follower may take long or die, so the leader goes back to probing and offers it again.
				p.node.ReportSnapshot(m.To, raft.SnapshotFailure)
			}
		}
	}
}

func (g *Group) deliver(m raftpb.Message) {
	switch m.To {
	case raft.LocalAppendThread:
		g.appends.put(m)
	case raft.LocalApplyThread:
		g.applies.put(m)
	case g.id:
		g.inbox.put(event{message: m})
	default:
		g.send(m)
	}
}

// A proposal is a version (1), the log offset of its first entry (8), and the store's entries.
const (
	proposalVersion = 1
	proposalHeader  = 9
)

func encodeProposal(offset int64, entries []byte) []byte {
	data := append(make([]byte, 0, proposalHeader+len(entries)), proposalVersion)
	return append(append(data, encode(offset)...), entries...)
}

func decodeProposal(data []byte) (offset int64, entries []byte, err error) {
	if len(data) > 0 && data[0] > proposalVersion {
		return 0, nil, fmt.Errorf("%w: a Raft entry has format %d", store.ErrNewerFormat, data[0])
	}
	if len(data) < proposalHeader || data[0] != proposalVersion {
		return 0, nil, errors.New("a Raft entry is of an unknown format")
	}
	offset, err = decode[int64](data[1:])
	return offset, data[proposalHeader:], err
}
