package guarantees

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// episodeSize is the most faults that overlap.
const episodeSize = 6

// CommonFaults returns the kinds that need no replicas.
func CommonFaults() []history.FaultKind {
	return []history.FaultKind{
		history.KillBroker, history.FreezeBroker, history.KillNameServer, history.FreezeNameServer,
		history.KillMember, history.FreezeMember, history.StopMember,
		history.Cut, history.BlackHole, history.DropReplies, history.Resize,
	}
}

// step is a planned fault.
type step struct {
	kind        history.FaultKind
	after, hold time.Duration
	// round counts the shuffles before its own. An action finds the groups stopped in even rounds.
	round int
	// victim and detail are reduced to the number of choices that the kind has.
	victim, detail int
}

// plan deals faults from a deck that it shuffles whenever it runs out.
type plan struct {
	random      *rand.Rand
	kinds, deck []history.FaultKind
	shuffles    int
}

func newPlan(seed uint64, kinds []history.FaultKind) *plan {
	return &plan{random: rand.New(rand.NewPCG(seed, 0)), kinds: kinds}
}

// episode returns faults to run together. An action, or the loss of a master with replicas, is an episode by itself.
func (p *plan) episode() (steps []step) {
	if len(p.deck) == 0 {
		p.deck = slices.Clone(p.kinds)
		p.shuffles++
		p.random.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	alone := func(k history.FaultKind) bool { return k.FailsOver() || k.DrainsSlave() || k.IsAction() }
	for len(p.deck) > 0 && len(steps) < episodeSize && (len(steps) == 0 || !alone(steps[0].kind) && !alone(p.deck[0])) {
		s := step{kind: p.deck[0], after: p.upTo(800), hold: p.upTo(1500), victim: p.random.IntN(1 << 20), detail: p.random.IntN(1 << 20)}
		s.round = p.shuffles - 1
		if p.random.IntN(8) == 0 {
			s.hold += 3 * time.Second // outlasts a lock, a lease and a request
		}
		steps, p.deck = append(steps, s), p.deck[1:]
	}
	return steps
}

func (p *plan) upTo(millis int) time.Duration {
	return time.Duration(p.random.IntN(millis)) * time.Millisecond
}

func pick[T any](choices []T, n int) T { return choices[n%len(choices)] }
