package guarantees

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
)

// operate carries out an operator's action, through package admin.
func (in *injection) operate(ctx context.Context) error {
	action := map[history.FaultKind]func(context.Context) error{
		history.Grow: in.grow, history.Shrink: in.shrink, history.Recreate: in.recreate,
		history.ReplaceMaster: in.replaceMaster, history.WipeMaster: in.wipeMaster,
		history.ChangeGroup: in.changeGroup, history.Reset: in.reset, history.Redrive: in.redrive, history.Redeploy: in.redeploy,
	}[in.kind]
	if action == nil {
		return errors.New("no such kind")
	}
	if in.fault.Stopped = in.round%2 == 0; in.fault.Stopped {
		in.begin("with the groups stopped")
	} else {
		in.begin("with the groups running")
	}
	return action(ctx)
}

// apply makes a change and sends to every queue that it leaves. If the groups are to be stopped, they are until then.
func (in *injection) apply(ctx context.Context, change func() error) error {
	var err error
	if in.fault.Stopped {
		err = in.eachMember((*slot).stop)
	}
	if err == nil {
		err = change()
	}
	if err == nil {
		err = in.sendToEachQueue(ctx, in.producers.Probe)
	}
	if in.fault.Stopped {
		err = errors.Join(err, in.eachMember(in.startMember))
	}
	return err
}

// eachStream runs do for all streams at once.
func (r *run) eachStream(do func(history.Stream) error) error {
	var streams errgroup.Group
	for _, stream := range r.env.Streams {
		streams.Go(func() error { return do(stream) })
	}
	return streams.Wait()
}

// sendToEachQueue first waits for the producers to have the routes as they are now.
func (r *run) sendToEachQueue(ctx context.Context, send func(context.Context, history.Queue) error) error {
	return r.eachStream(func(stream history.Stream) error {
		var queues []history.Queue
		err := await(ctx, "the producers' route", func() (err error) {
			if queues, _, err = r.routed(ctx, stream); err != nil {
				return err
			}
			return r.producers.SendsTo(ctx, stream, queues)
		})
		for _, q := range queues {
			if err == nil {
				err = await(ctx, fmt.Sprint("a send to ", q), func() error { return send(ctx, q) })
			}
		}
		return err
	})
}

// pauseSending returns once every send has its outcome.
func (r *run) pauseSending(ctx context.Context) (resume func()) {
	r.stopSending()
	return func() { r.startSending(ctx) }
}
