package contract_test

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/behaviour/stage"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// These tests mostly wait, so more of them run at once than there are cores. -parallel still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "32"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// exception is a kind or a broker that cannot keep a rule. docs/guarantees.md explains each under its name.
type exception struct {
	name    string
	applies func(kind, *testbed.Bed) bool
}

var (
	noPop        = exception{"No pop on 4.9", func(k kind, b *testbed.Bed) bool { return k.pops() && !b.Has(testbed.Pop) }}
	noExactStart = exception{"4.9 cannot tell a new group", func(k kind, b *testbed.Bed) bool { return !k.broadcast && !b.Has(testbed.ExactStart) }}
	ownOffsets   = exception{"Broadcast members are on their own", func(k kind, _ *testbed.Bed) bool { return k.broadcast }}
	noRetries    = exception{"A poller does not retry", func(k kind, _ *testbed.Bed) bool { return k.engine == poller }}
	noLimit      = exception{"Order has no retry limit", func(k kind, _ *testbed.Bed) bool { return k.ordered }}
	noHandlers   = exception{"Middleware and batches need handlers", func(k kind, _ *testbed.Bed) bool { return !k.hasHandlers() }}
	onlyLeases   = exception{"Receive holds nothing up", func(k kind, _ *testbed.Bed) bool { return k.engine == popReceive }}
	noStore      = exception{"Pop keeps its offsets on the broker", func(k kind, _ *testbed.Bed) bool { return k.pops() }}

	serverStarts  = exception{"Over gRPC the server picks the start", func(k kind, _ *testbed.Bed) bool { return k.grpc }}
	serverLimit   = exception{"Over gRPC the group's retry limit binds", func(k kind, _ *testbed.Bed) bool { return k.grpc && !k.ordered }}
	noRetryTopics = exception{"gRPC reads no retry topic by name", func(k kind, _ *testbed.Bed) bool { return k.grpc }}
)

func TestTheManualNamesEveryException(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../../docs/guarantees.md")
	require.NoError(t, err)
	for _, e := range []exception{noPop, noExactStart, ownOffsets, noRetries, noLimit, noHandlers, onlyLeases, noStore, serverStarts, serverLimit, noRetryTopics} {
		require.True(t, strings.Contains(string(page), "| "+e.name+" |"), e.name)
	}
}

// eachKind checks a rule for every kind, each with a topic of so many queues and a group of its own.
func eachKind(t *testing.T, queues int, rule func(*scene), exceptions ...exception) {
	t.Parallel()
	for _, k := range append(kinds(), grpcKinds()...) {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.Get(t)
			if k.grpc {
				bed.Require(t, testbed.GRPC)
			}
			for _, e := range append([]exception{noPop}, exceptions...) {
				if e.applies(k, bed) {
					t.Skip(e.name)
				}
			}
			rule(newScene(stage.On(t, bed, queues), k))
		})
	}
}

// eachKindWithFaults is eachKind on bundled clusters that the rule can break.
func eachKindWithFaults(t *testing.T, rule func(*scene), options ...rmqtest.Option) {
	t.Parallel()
	for _, k := range kinds() {
		t.Run(k.name, func(t *testing.T) { rule(newScene(stage.Faulty(t, 1, options...), k)) })
	}
}

func newScene(s *stage.Stage, k kind) *scene {
	scene := &scene{Stage: s, kind: k, file: consumer.NewFileOffsetStore(filepath.Join(s.T.TempDir(), "offsets.json"))}
	if k.grpc {
		scene.configureGroup(func(*protocol.GroupConfig) {})
	}
	return scene
}

type scene struct {
	*stage.Stage
	kind       kind
	file       consumer.OffsetStore // of broadcasting members
	moreTopics []string             // that members subscribe to as well
	done       stage.Log[*rocketmq.Delivery]
}

// beside returns a scene on the same cluster with other names, which exist.
func (s *scene) beside(group, topic string) *scene {
	return &scene{Stage: &stage.Stage{Bed: s.Bed, T: s.T, Topic: topic, Group: group}, kind: s.kind, file: s.file}
}

func (s *scene) topics() []string { return append([]string{s.Topic}, s.moreTopics...) }

func (s *scene) finish(_ context.Context, d *rocketmq.Delivery) error {
	s.done.Add(d)
	return nil
}

var errFailed = errors.New("the handler failed")

// running is a member whose loop has been started.
type running struct {
	*member
	scene *scene
	// halt ends the loop and waits for it.
	halt func()
}

func (s *scene) start(u setup) running { return s.startAs(s.kind, u) }

func (s *scene) startAs(k kind, u setup) running { return s.run(s.newMember(k, u)) }

func (s *scene) run(m *member) running {
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	loop.Go(func() { _ = m.loop(ctx) }) // Close returns the same outcome.
	r := running{m, s, func() { cancel(); loop.Wait() }}
	s.T.Cleanup(func() {
		if s.T.Failed() {
			s.T.Logf("member %s: %v", m.client.ID(), m.Status().Queues)
		}
		r.halt()
	})
	return r
}

func (r running) ready() running {
	r.scene.T.Helper()
	require.NoError(r.scene.T, r.WaitReady(r.scene.Context(r.scene.T)))
	return r
}

// stop closes the member once it has settled all that it was given.
func (r running) stop() {
	s := r.scene
	s.T.Helper()
	s.Until("the member to settle its messages", func() bool {
		return !slices.ContainsFunc(r.Status().Queues, func(q consumer.QueueStatus) bool { return q.Buffered > 0 || q.Lag > 0 && q.Offset >= 0 })
	})
	require.NoError(s.T, r.Close(s.Context(s.T)))
	r.halt()
}

func (s *scene) doneBodies() []string {
	return slices.Sorted(slices.Values(stage.Bodies(s.done.All())))
}

// expect waits until the bodies have been handled. They may repeat, and others may have come too.
func (s *scene) expect(bodies ...string) {
	s.T.Helper()
	s.Await(func() bool {
		done := s.doneBodies()
		return !slices.ContainsFunc(bodies, func(body string) bool { return !slices.Contains(done, body) })
	})
	require.Subset(s.T, s.doneBodies(), bodies)
}

// expectOnly waits for the bodies, and allows no others.
func (s *scene) expectOnly(bodies ...string) {
	s.T.Helper()
	s.expect(bodies...)
	require.ElementsMatch(s.T, bodies, slices.Compact(s.doneBodies()))
}

// store sends the bodies to a queue that has so many messages already, and waits until its end shows them.
func (s *scene) store(queue, has int, bodies ...string) {
	s.T.Helper()
	s.SendTo(s.Queue(queue), bodies...)
	s.AwaitEnd(s.Queue(queue), int64(has+len(bodies)))
}

func (s *scene) recreateTopic(queues int) {
	s.Operate(protocol.ReqDeleteTopic, &protocol.TopicRequest{Topic: s.Topic})
	s.CreateTopic(s.T, s.Topic, queues)
}

// configureGroup also makes the group FIFO if the kind needs that.
func (s *scene) configureGroup(change func(*protocol.GroupConfig)) {
	s.ConfigureGroup(func(c *protocol.GroupConfig) {
		c.Ordered = s.kind.grpc && s.kind.ordered
		change(c)
	})
}

// awaitCause waits until the member's status gives an error that holds the text.
func (r running) awaitCause(text string) {
	r.scene.T.Helper()
	r.scene.Until("a status that says "+text, func() bool {
		return slices.ContainsFunc(r.Status().Queues, func(q consumer.QueueStatus) bool { return q.Err != nil && strings.Contains(q.Err.Error(), text) })
	})
}
