package admin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// ErrBrokerMissing is the cause of a [Failure] whose broker was part of the cluster, and is no longer in the routes.
//
// Every call names it until it is back or [Admin.ForgetBroker] is called. Apache's NameServers keep no sign of a broker that
// stops, so there an Admin knows only those that it has seen itself and those that [Admin.RememberBrokers] has noted.
var ErrBrokerMissing = errors.New("missing from the NameServer")

// replicaGroup is a master with its replicas. One that is missing has no addresses.
type replicaGroup struct {
	protocol.BrokerData
	missing *protocol.KnownBroker
}

func (g replicaGroup) broker(id int64) Broker {
	return Broker{Cluster: g.Cluster, Name: g.BrokerName, ID: int(id), Address: g.Addrs[id], missing: g.missing}
}

// unavailable says why b cannot be asked, or is nil.
func (b Broker) unavailable() error {
	switch {
	case b.missing != nil:
		return fmt.Errorf(`%w since %s or earlier; start it, or if it is gone for good run "rmq broker forget %s"`,
			ErrBrokerMissing, b.missing.MissingSince.Local().Format(time.RFC3339), b.Name)
	case b.Address == "":
		return errNoMaster
	}
	return nil
}

// missingError names the groups that are missing, for a call that asks no broker.
func (groups replicaGroups) missingError() error {
	return each(groups.readers(), func(Broker) error { return nil })
}

// existsError is the outcome of a creation that made nothing. A program that creates what it needs at each start, and
// ignores ErrExists, must still start while a broker is missing.
func existsError(kind, name string, masters []Broker, err error) error {
	exists := fmt.Errorf("%w: %s %q", ErrExists, kind, name)
	var partial *PartialError
	if !errors.As(err, &partial) {
		return exists
	}
	if len(partial.Failures) == len(masters) || slices.ContainsFunc(partial.Failures, func(f Failure) bool { return f.MissingSince.IsZero() }) {
		return err
	}
	return fmt.Errorf("%w; %w", exists, err)
}
