package guarantees

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
)

// redriven is the most dead letters of a group that one action redrives.
const redriven = 8

// changeGroup denies consuming for a while, during which stopped groups start, and changes the limit on retries.
func (in *injection) changeGroup(ctx context.Context) error {
	update := func(deny bool) error {
		return in.eachStream(func(stream history.Stream) error {
			return in.admin.UpdateGroup(ctx, workload.Group(stream), func(c *admin.GroupConfig) {
				c.DenyConsuming, c.MaxRetries = deny, 1+in.round%workload.MaxRetries
			})
		})
	}
	err := in.apply(ctx, func() error { return update(true) })
	return errors.Join(err, in.wait(ctx), update(false))
}

// reset moves every group to a moment ago: back if it is running, and else forward into its backlog.
func (in *injection) reset(ctx context.Context) error {
	in.fault.Discarded.Began = in.env.Clock.Now()
	if err := in.settle(ctx); err != nil {
		return err
	}
	err := in.apply(ctx, func() error {
		if err := in.sendToEachQueue(ctx, in.producers.Probe); err != nil {
			return err
		}
		target := (in.env.Clock.Now() + time.Millisecond).Truncate(time.Millisecond)
		in.fault.Discarded.Ended = target
		workload.Sleep(ctx, 500*time.Millisecond)
		in.replaySince(target)
		return in.eachStream(func(stream history.Stream) error {
			_, err := in.admin.ResetOffsets(ctx, workload.Group(stream), workload.Topic(stream), admin.AtTime(in.env.Clock.At(target)))
			return err
		})
	})
	if err != nil {
		return err
	}
	return in.awaitReplays(ctx)
}

// replaySince records that the plain messages acknowledged from t until now are to be delivered from now on.
func (r *run) replaySince(t history.Time) {
	var replays []history.Replay
	r.producers.Ledger.Read(func(sends []history.Send) {
		now := r.env.Clock.Now()
		for v, s := range sends {
			if s.Began >= t && s.Kind == history.Plain && s.Outcome == history.Acknowledged {
				replays = append(replays, history.Replay{Value: history.Value(v), Asked: now})
			}
		}
	})
	r.recorder.add(func(h *history.History) { h.Replays = append(h.Replays, replays...) })
}

func (r *run) awaitReplays(ctx context.Context) error {
	return await(ctx, "messages to come again", func() error {
		if n := r.recorder.unplayed(); n > 0 {
			return fmt.Errorf("%d have not", n)
		}
		return nil
	})
}

// redrive gives each group its newest dead letters back.
func (in *injection) redrive(ctx context.Context) error {
	err := in.eachStream(func(stream history.Stream) error {
		if !stream.Retries() {
			return nil
		}
		return await(ctx, "a dead letter of "+stream.String(), func() error {
			letters, err := in.deadLetters(ctx, stream)
			if err == nil && len(letters) == 0 {
				err = errors.New("there is none")
			}
			return err
		})
	})
	if err == nil {
		err = in.apply(ctx, func() error {
			return in.eachStream(func(stream history.Stream) error { return in.redriveNewest(ctx, stream) })
		})
	}
	if err != nil {
		return err
	}
	return in.awaitReplays(ctx)
}

func (r *run) redriveNewest(ctx context.Context, stream history.Stream) error {
	letters, err := r.deadLetters(ctx, stream)
	if err != nil {
		return err
	}
	letters = letters[max(0, len(letters)-redriven):]
	asked := r.env.Clock.Now()
	sent, err := r.admin.Redrive(ctx, workload.Group(stream), letters...)
	r.recorder.add(func(h *history.History) {
		for _, letter := range letters[:sent] {
			h.Replays = append(h.Replays, history.Replay{Value: workload.ValueOf(letter), Asked: asked})
		}
	})
	return err
}

// redeploy runs every group as another kind of consumer, which must finish what the first left, and then as its own again.
// Four rounds take every kind to every other, both with the groups stopped and with one member replaced at a time.
func (in *injection) redeploy(ctx context.Context) error {
	shift := 1 + in.round%(len(in.env.Streams)-1)
	in.fault.Detail += fmt.Sprintf(": %v as %v, and so on", in.env.Streams[0], in.env.Streams[shift])
	if err := in.deploy(ctx, shift); err != nil {
		return err
	}
	if err := in.settle(ctx); err != nil {
		return err
	}
	return in.deploy(ctx, 0)
}

// deploy replaces the members once they have begun on messages that keep failing.
func (in *injection) deploy(ctx context.Context, shift int) error {
	if err := in.sendToEachQueue(ctx, in.producers.Poison); err != nil {
		return err
	}
	if err := in.calm(ctx, 0); err != nil {
		return err
	}
	in.shift = shift
	if in.fault.Stopped {
		return in.apply(ctx, func() error { return nil })
	}
	return in.eachMember(func(s *slot) error {
		return errors.Join(s.stop(), in.startMember(s), in.awaitReady(ctx))
	})
}
