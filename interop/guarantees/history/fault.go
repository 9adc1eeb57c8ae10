package history

import (
	"fmt"
	"slices"
)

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

	KillProxy   FaultKind = "kill-proxy"
	FreezeProxy FaultKind = "freeze-proxy"

	// These last until a replica has taken over and every queue works again.
	KillLeader    FaultKind = "kill-leader"
	FreezeLeader  FaultKind = "freeze-leader"
	IsolateLeader FaultKind = "isolate-leader" // from its replicas, but not from clients or NameServers

	// These kill a master while consumers are behind, and last until its slave has served the backlog.
	DrainSlave           FaultKind = "drain-slave"
	DrainSlaveAfterStart FaultKind = "drain-slave-new-members"

	// These are an operator's actions. Each is an episode by itself, and applies to every stream.
	Grow          FaultKind = "grow"
	Shrink        FaultKind = "shrink"
	Recreate      FaultKind = "recreate"       // the topic is deleted and created again
	ReplaceMaster FaultKind = "replace-master" // one is added, and the oldest retired
	WipeMaster    FaultKind = "wipe-master"    // it is read-only while a new producer sends every key
	ChangeGroup   FaultKind = "change-group"   // consuming is denied for a while, and the limit on retries changes
	Reset         FaultKind = "reset"
	Redrive       FaultKind = "redrive"
	Redeploy      FaultKind = "redeploy" // as another kind of consumer, and back
)

// Actions returns the kinds that are an operator's.
func Actions() []FaultKind {
	return []FaultKind{Grow, Shrink, Recreate, ReplaceMaster, WipeMaster, ChangeGroup, Reset, Redrive, Redeploy}
}

// IsAction reports whether k is one of Actions.
func (k FaultKind) IsAction() bool { return slices.Contains(Actions(), k) }

// MovesKeys reports whether the ordered topics get other write queues.
func (k FaultKind) MovesKeys() bool {
	return k == Grow || k == Shrink || k == Recreate || k == ReplaceMaster
}

// ChangesRoutes reports whether a route may lack a broker for a while.
func (k FaultKind) ChangesRoutes() bool {
	return k == KillBroker || k == FreezeBroker || k == KillNameServer || k == FreezeNameServer
}

// BreaksOffsets reports whether offsets from before it cannot be compared with later ones.
func (k FaultKind) BreaksOffsets() bool { return k == Recreate || k == Reset || k == Redeploy }

// FailsOver reports whether another replica becomes the master.
func (k FaultKind) FailsOver() bool {
	return k == KillLeader || k == FreezeLeader || k == IsolateLeader
}

// DrainsSlave reports whether consumers have to read from a slave.
func (k FaultKind) DrainsSlave() bool { return k == DrainSlave || k == DrainSlaveAfterStart }

// Forgets reports whether the broker loses its newest offsets and, without Rules.KeepsOwners, its locks.
func (k FaultKind) Forgets() bool { return k == KillBroker || k.FailsOver() || k.DrainsSlave() }

// Fault lasts from just before its injection until it has been undone.
type Fault struct {
	Span
	Kind    FaultKind
	Episode int    // the faults of an episode overlap, and a Calm follows them
	Broker  byte   // as in Queue, if a broker is the victim
	Member  Member // if a member is
	Stopped bool   // the groups were stopped for an action
	// Discarded is when the messages were stored that an action deleted, or reset the groups past.
	Discarded Span
	Detail    string
}

// Discards reports whether the action may have kept s from its handler.
func (f Fault) Discards(s Send) bool {
	return f.Discarded.Began <= s.Began && max(s.Began, s.Due) < f.Discarded.Ended
}

func (f Fault) String() string { return fmt.Sprintf("%v: %s %s", f.Span, f.Kind, f.Detail) }
