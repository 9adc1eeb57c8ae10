package guarantees

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/history"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/proxy"
	"github.com/rocketmqgo/rocketmq-go/interop/guarantees/workload"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

const slots = 3

// slot is the place of one consumer process after another, with the network that they use.
type slot struct {
	name    string
	streams []history.Stream
	byKey   bool
	network proxy.Set

	*process.Process
	member history.Member
	input  io.Closer
}

// startMembers returns once the groups have shared out their queues.
func (r *run) startMembers(ctx context.Context) error {
	for i := range slots {
		network, err := r.startNetwork()
		if err != nil {
			return err
		}
		s := &slot{name: fmt.Sprint("slot ", i), streams: r.env.Streams, byKey: i > 0, network: network}
		if i > 0 {
			// Pull consumers do not share queues, so there is only one.
			s.streams = slices.DeleteFunc(slices.Clone(s.streams), func(s history.Stream) bool { return s == history.Pull })
		}
		r.members = append(r.members, s)
		if err := r.startMember(s); err != nil {
			return err
		}
	}
	for _, stream := range []history.Stream{history.Push, history.Ordered, history.Poll} {
		if !slices.Contains(r.env.Streams, stream) {
			continue
		}
		if err := await(ctx, "the members of "+stream.String(), func() error { return r.shared(ctx, stream) }); err != nil {
			return err
		}
	}
	return r.awaitReady(ctx)
}

// awaitReady waits until nothing that is sent can precede the start of a new group.
func (r *run) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return r.eachMember(func(s *slot) error { return s.AwaitOutput(ctx, workload.Ready) })
}

// shared returns nil if every member has joined a stream's group and each queue has just one of them.
func (r *run) shared(ctx context.Context, stream history.Stream) error {
	queues, _, err := r.routed(ctx, stream)
	if err != nil {
		return err
	}
	members, err := r.admin.Members(ctx, workload.Group(stream))
	if err != nil {
		return err
	}
	owners := map[history.Queue]int{}
	for _, c := range members.Connections {
		info, err := r.admin.RunningInfo(ctx, workload.Group(stream), c.ClientID)
		if err != nil {
			return err
		}
		for _, held := range info.Queues {
			if held.Queue.Topic == workload.Topic(stream) {
				owners[workload.QueueOf(stream, held.Queue)]++
			}
		}
	}
	if len(members.Connections) != slots || slices.ContainsFunc(queues, func(q history.Queue) bool { return owners[q] != 1 }) {
		return fmt.Errorf("%d members hold %v", len(members.Connections), owners)
	}
	return nil
}

func (r *run) startMember(s *slot) (err error) {
	config := workload.MemberConfig{Env: r.env, Shift: r.shift, ByKey: s.byKey}
	config.Proxies, config.Streams = s.network.Addrs(), s.streams
	if config.Journal, s.member, err = r.recorder.newJournal(r.Dir); err != nil {
		return err
	}
	cmd, err := config.Command()
	if err != nil {
		return err
	}
	if s.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	p, err := process.Start(cmd, filepath.Join(r.Dir, fmt.Sprintf("member-%d.log", s.member)))
	if err == nil {
		s.Process = p
	}
	return err
}

func (r *run) eachMember(do func(*slot) error) (err error) {
	for _, s := range r.members {
		err = errors.Join(err, do(s))
	}
	return err
}

func (r *run) stopMembers() error {
	return r.eachMember(func(s *slot) error {
		defer s.network.Close()
		if s.Process == nil {
			return nil
		}
		return s.stop()
	})
}

// kill fails if the member had already ended by itself.
func (s *slot) kill() error {
	select {
	case <-s.Exited():
		return fmt.Errorf("member %d ended unasked:\n%s", s.member, s.LogTail())
	default:
		s.Kill()
		return nil
	}
}

// stop lets the member drain and leave.
func (s *slot) stop() error {
	s.input.Close()
	defer time.AfterFunc(patience, s.Kill).Stop()
	if err := s.Wait(); err != nil {
		return fmt.Errorf("member %d did not stop in good order: %w\n%s", s.member, err, s.LogTail())
	}
	return nil
}
