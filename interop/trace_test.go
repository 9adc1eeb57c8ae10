package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
	"github.com/rocketmqgo/rocketmq-go/producer"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// awaitTrace waits until the trace of a message has each of the steps, written as "kind group attempt status".
func awaitTrace(t *testing.T, bed *testbed.Bed, id string, want ...string) {
	adm := admin.New(bed.Client(t))
	var got []string
	var err error
	complete := bed.Await(func() bool {
		var events []admin.TraceEvent
		events, err = adm.Trace(t.Context(), id)
		got = mapped(events, func(e admin.TraceEvent) string {
			return fmt.Sprint(e.Kind, " ", e.Group, " ", e.Attempt, " ", e.Status)
		})
		return !slices.ContainsFunc(want, func(step string) bool { return !slices.Contains(got, step) })
	})
	require.True(t, complete, "want %q, and have %q (%v)", want, got, err)
}

func TestWeReadForeignTraces(t *testing.T) {
	eachPairing(t, func(t *testing.T, f foreign) {
		f = f.forTracing()
		topic, group := f.bed.Topic(t, 1), f.bed.Group(t)
		f.consumer(peer.ConsumerConfig{Topic: topic, Group: group, Trace: true, Failures: 1})
		p := f.producer(peer.ProducerConfig{Group: group, Trace: true})
		id := f.sendWith(p, peer.Send{Mode: peer.Sync, Messages: messagesOf(topic, "traced")})[0].ID
		awaitTrace(t, f.bed, id, "send "+group+" 0 ok", "delivery "+group+" 1 failed", "delivery "+group+" 2 ok")

		out, err := exec.CommandContext(t.Context(), rmqProgram(t), "message", "trace", id, "-n", f.bed.NameServer).CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Regexp(t, `(?s) send .* failed .* attempt 1.* ok .* attempt 2`, string(out))
	})
}

func TestMqadminSeesOurConsumerAndTraceWithACLAndANamespace(t *testing.T) {
	t.Parallel()
	const tracing = `- {accessKey: traced-app, secretKey: app-secret, defaultTopicPerm: DENY, defaultGroupPerm: SUB,
   topicPerms: [shop%orders=PUB|SUB, RMQ_SYS_TRACE_TOPIC=PUB]}`
	t.Run("apache", func(t *testing.T) {
		t.Parallel()
		showsEverything(t, bedOf(startApache(t, apache.Config{Version: apache.V5, ACL: accounts + tracing})))
	})
	t.Run("bundled", func(t *testing.T) {
		t.Parallel()
		showsEverything(t, testbed.StartBundled(t, rmqtest.WithACL(
			rmqtest.Account{AccessKey: "administrator", SecretKey: "admin-secret", Admin: true},
			rmqtest.Account{
				AccessKey: "traced-app", SecretKey: "app-secret", Publish: []string{"shop%orders", protocol.TraceTopic},
				Subscribe: []string{"shop%orders"}, Groups: []string{"shop%billing"},
			})))
	})
}

func showsEverything(t *testing.T, bed *testbed.Bed) {
	bed.AccessKey, bed.SecretKey = "administrator", "admin-secret"
	bed.CreateTopic(t, "shop%orders", 1)
	bed.CreateGroup(t, "shop%billing")
	o := oursOn(t, withKeys(bed, "traced-app", "app-secret"), rocketmq.WithNamespace("shop"), rocketmq.WithMessageTrace())
	o.join("billing", "orders", func(_ context.Context, d *rocketmq.Delivery) error {
		if d.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	})
	// Without a tag or keys, because Java's reader stumbles on empty fields.
	id := o.send(o.producer(producer.WithGroup("checkout")), rocketmq.Message{Topic: "orders", Body: []byte("traced")}).ID
	awaitTrace(t, bed, id, "send checkout 0 ok", "delivery billing 1 failed", "delivery billing 2 ok")

	op := operator{foreignOn(t, bed, apache.V5), bed.Masters(t)[0]}
	client := regexp.QuoteMeta(o.ID())
	op.shows("consumerConnection -g shop%billing", client, " GO ", "shop%orders")
	op.shows("consumerStatus -g shop%billing -i "+o.ID(), "#Consumer Offset#", "shop%orders")
	op.shows("queryMsgTraceById -i "+id, `Pub checkout 127\.0\.0\.1 \S+ \S+ \d+ms success`,
		`Sub billing 127\.0\.0\.1 \S+ \S+ \d+ms failed`, `Sub billing 127\.0\.0\.1 \S+ \S+ \d+ms success`)
}

func TestOpenTelemetryOnApache(t *testing.T) {
	t.Parallel()
	bed := apacheBed(t, apache.V5)
	cmd := exec.CommandContext(t.Context(), "go", "test", "-v", "-count=1", "-parallel=8", ".")
	cmd.Dir = "../contrib/otelrmq"
	cmd.Env = append(os.Environ(), "RMQ_TEST_NAMESRV="+bed.NameServer, "RMQ_TEST_BROKER="+string(bed.Kind))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", withoutPasses(string(out)))
	require.Positive(t, strings.Count(string(out), "--- PASS"), "no test ran:\n%s", out)
}
