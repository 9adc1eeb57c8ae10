package history

import "fmt"

// FaultKind is a way to disturb a run.
type FaultKind string

const (
	KillBroker       FaultKind = "kill-broker"
	FreezeBroker     FaultKind = "freeze-broker"
	KillNameServer   FaultKind = "kill-namesrv"
	FreezeNameServer FaultKind = "freeze-namesrv"
	KillMember       FaultKind = "kill-member"
	FreezeMember     FaultKind = "freeze-member"
	StopMember       FaultKind = "stop-member" // it leaves in good order, and another joins
	Cut              FaultKind = "cut"
	BlackHole        FaultKind = "black-hole"
	DropReplies      FaultKind = "drop-replies"
	Resize           FaultKind = "resize"

	// These last until a replica has taken over and every queue works again.
	KillLeader    FaultKind = "kill-leader"
	FreezeLeader  FaultKind = "freeze-leader"
	IsolateLeader FaultKind = "isolate-leader" // from its replicas, but not from clients or NameServers

	// These kill a master while consumers are behind, and last until its slave has served the backlog.
	DrainSlave           FaultKind = "drain-slave"
	DrainSlaveAfterStart FaultKind = "drain-slave-new-members"
)

// FailsOver reports whether another replica becomes the master.
func (k FaultKind) FailsOver() bool {
	return k == KillLeader || k == FreezeLeader || k == IsolateLeader
}

// DrainsSlave reports whether consumers have to read from a slave.
func (k FaultKind) DrainsSlave() bool { return k == DrainSlave || k == DrainSlaveAfterStart }

// Forgets reports whether the broker loses its locks and its newest offsets.
func (k FaultKind) Forgets() bool { return k == KillBroker || k.FailsOver() || k.DrainsSlave() }

// Fault lasts from just before its injection until it has been undone.
type Fault struct {
	Span
	Kind    FaultKind
	Episode int    // the faults of an episode overlap, and a Calm follows them
	Broker  byte   // as in Queue, if a broker is the victim
	Member  Member // if a member is
	Detail  string
}

func (f Fault) String() string { return fmt.Sprintf("%v: %s %s", f.Span, f.Kind, f.Detail) }
