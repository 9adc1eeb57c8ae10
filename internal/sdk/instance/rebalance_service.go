package instance

import (
	"context"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

const (
	unsettledFirstWait = 100 * time.Millisecond
	unsettledLastWait  = time.Second
)

// RebalanceService decides when one group rebalances. Java runs every group on
// one thread, where a hung broker holds up all of them; here each has its own.
type RebalanceService struct {
	in        *MQClientInstance
	interval  time.Duration
	rebalance func(context.Context) (settled bool)
	wake      syncx.Signal
}

// NewRebalanceService returns a service for rebalance, which reports whether
// the member now holds its whole share.
func (in *MQClientInstance) NewRebalanceService(interval time.Duration, rebalance func(context.Context) (settled bool)) *RebalanceService {
	return &RebalanceService{in: in, interval: interval, rebalance: rebalance, wake: syncx.NewSignal()}
}

// Wake asks for a run that starts after this call. It never blocks.
func (s *RebalanceService) Wake() { s.wake.Raise() }

// Run rebalances at once, then on Wake, at each interval and soon after a run
// that did not settle, until ctx ends.
func (s *RebalanceService) Run(ctx context.Context) {
	retry := unsettledFirstWait
	for ctx.Err() == nil {
		settled, wait := s.rebalance(ctx), s.interval
		if !s.in.usesProxy() { // A proxy announces no change of members, and a queue's next owner waits for only one interval.
			wait = s.in.Stretch(wait)
		}
		if settled {
			retry = unsettledFirstWait
		} else {
			wait, retry = min(retry, wait), min(2*retry, unsettledLastWait)
		}
		s.wake.Wait(ctx, wait)
	}
}
