package console

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/console/resetplan"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

func TestAResetThatHasOutgrownItsPreviewIsRefused(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1))
	adm, bed := admin.New(cluster.Client()), testbed.At(cluster.NameServer(), testbed.Bundled)
	bed.CreateGroup(t, "g")
	c := consoleFor(t, Config{NameServer: cluster.NameServer()})
	preview := func(to string) resetRequest {
		plan := ask[resetPlan](t, c, "group/plan?group=g&topic=orders&to="+to, "").Data
		return resetRequest{plan.Target, plan.Effect}
	}
	refusal := func(r resetRequest) string {
		w := serve(c, request("/api/group/reset", jsonOf(t, r)))
		require.Equal(t, http.StatusConflict, w.Code)
		return w.Body.String()
	}
	assert.Equal(t, resetplan.Effect{Unknown: 1}, preview("first").Agreed)
	ask[resetPlan](t, c, "group/reset", jsonOf(t, preview("first")))

	back, forward := preview("1h"), preview("last")
	assert.Regexp(t, `^2\d{3}-`, back.Target.To, "the moment is fixed")
	cluster.Seed("orders", "a", "b", "c")
	assert.Contains(t, refusal(forward), "repeat 0 and skip 3, not 0 and 0")
	_, err := adm.ResetOffsets(t.Context(), "g", "orders", admin.AtEnd())
	require.NoError(t, err)
	assert.Contains(t, refusal(back), "repeat 3 and skip 0, not 0 and 0")
	assert.EqualValues(t, 3, bed.Committed(t, "g", "orders"))

	assert.EqualValues(t, 3, ask[resetPlan](t, c, "group/reset", jsonOf(t, preview("1h"))).Data.Effect.Repeats)
	assert.Zero(t, bed.Committed(t, "g", "orders"))
}

func TestAResetThatFailsHalfWayNamesWhatItLeft(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 2))
	testbed.At(cluster.NameServer(), testbed.Bundled).CreateGroup(t, "g")
	cluster.Broker(1).On(rmqtest.Request(protocol.ReqResetOffsets)).After(1).Refuse(protocol.SystemError)
	c := consoleFor(t, Config{NameServer: cluster.NameServer()})
	w := serve(c, request("/api/group/reset", `{"target":{"group":"g","topic":"orders","to":"last"}}`))
	assert.Regexp(t, "^502.*moved 3 of 4 queues, and left broker-b/1:", fmt.Sprint(w.Code, w.Body))
}

func TestAGroupThatNeverRanTakesAnothersOffsets(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithTopic("orders", 1), rmqtest.WithTopic("other", 1))
	adm, bed := admin.New(cluster.Client()), testbed.At(cluster.NameServer(), testbed.Bundled)
	bed.CreateGroup(t, "new")
	bed.CreateGroup(t, "old")
	cluster.Seed("orders", "a", "b", "c")
	for _, topic := range []string{"orders", "other"} {
		_, err := adm.ResetOffsets(t.Context(), "old", topic, admin.AtOffset(2))
		require.NoError(t, err)
	}
	c := consoleFor(t, Config{NameServer: cluster.NameServer()})
	assert.False(t, ask[[]progress](t, c, "groups/progress", "").Data[0].Measured)
	assert.Equal(t, backlog{Group: "new", State: admin.GroupNeverRan}, ask[[]backlog](t, c, "groups/backlogs", "").Data[0])

	assert.Len(t, ask[resetPlan](t, c, "group/reset", `{"target":{"group":"new","topic":"orders","like":"old"}}`).Data.Changes, 1)
	assert.EqualValues(t, 2, bed.Committed(t, "new", "orders"))
	assert.True(t, cluster.Messages("orders")[2].StoredAt.Equal(ask[backlog](t, c, "group/backlog?group=new", "").Data.WaitingSince))
}
