package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// afresh asks without the session's caches, which would give the same for a few seconds.
func afresh(t *testing.T, c *Console, path string) (status int, a answer[json.RawMessage]) {
	c.sessions.expire()
	w := serve(c, request("/api/"+path, ""))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &a))
	return w.Code, a
}

func TestEveryViewNamesAStoppedBrokerAndThenShowsWhatWasLastKnown(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2), rmqtest.WithTopic("orders", 1))
	cluster.Seed("orders", "a", "b")
	adm := admin.New(cluster.Client())
	require.NoError(t, adm.CreateGroup(t.Context(), "g", admin.GroupConfig{}))
	c := consoleFor(t, Config{NameServer: cluster.NameServer()})
	views := strings.Fields(`brokers lag topics topics/usage topic?topic=orders topic/usage?topic=orders groups groups/progress
		group?group=g group/reports?group=g group/findings?group=g messages?topic=orders messages?topic=orders&by=time
		messages?topic=orders&by=key&term=k messages?topic=orders&by=id&term=x message/path?queue=orders/broker-a/0&offset=0
		groups/backlogs group/backlog?group=g dead-letters?group=g dead-letters/groups`)
	const plan = "group/plan?group=g&topic=orders&to=last"
	ask[resetPlan](t, c, plan, "")
	known := map[string]json.RawMessage{}
	for _, path := range views {
		known[path] = ask[json.RawMessage](t, c, path, "").Data
	}
	stopped := time.Now()

	cluster.Broker(1).Stop()
	for _, path := range views {
		status, a := afresh(t, c, path)
		require.Equal(t, http.StatusOK, status, path)
		require.Len(t, a.Problems, 1, path)
		assert.Equal(t, "broker-b", a.Problems[0].Broker, path)
		assert.NotZero(t, a.Problems[0].MissingSince, path)
		assert.Zero(t, a.KnownAt, path)
	}
	assert.True(t, ask[lagView](t, c, "lag", "").Data.History[0].Partial)
	_, refused := afresh(t, c, plan)
	assert.Contains(t, refused.Error, "a reset needs every broker")

	for _, server := range []*rmqtest.Server{cluster.Broker(0), cluster.NameServerAt(0)} {
		server.Stop()
		for _, path := range views {
			_, a := afresh(t, c, path)
			assert.JSONEq(t, string(known[path]), string(a.Data), path)
			assert.True(t, !a.KnownAt.IsZero() && a.KnownAt.Before(stopped), path)
			assert.NotEmpty(t, a.Error, path)
		}
		for _, path := range []string{plan, "layout", "topic?topic=unseen"} {
			status, _ := afresh(t, c, path)
			assert.Equal(t, http.StatusBadGateway, status, path)
		}
	}
}

func TestAReadOnlyConsoleWritesNothingAndStillMissesABrokerAfterBeingIdle(t *testing.T) {
	t.Parallel()
	cluster := rmqtest.Start(t, rmqtest.WithBrokers(2))
	c := consoleFor(t, Config{NameServer: cluster.NameServer(), ReadOnly: true})
	ask[brokersView](t, c, "brokers", "")
	cluster.Broker(1).Stop()
	cluster.NameServerAt(0).Stop() // It then keeps no sign of the broker, like Apache's.
	cluster.NameServerAt(0).Restart()

	_, a := afresh(t, c, "brokers")
	assert.True(t, slices.ContainsFunc(a.Problems, func(p problem) bool { return p.Broker == "broker-b" }), a.Problems)
	notes, err := admin.New(cluster.Client()).KV(t.Context(), "RMQ_KNOWN_BROKERS")
	require.NoError(t, err)
	assert.Empty(t, notes)
}

func TestWhatIsKeptForAnOutageIsBounded(t *testing.T) {
	t.Parallel()
	var k lastKnown
	for i := range maxKnownAnswers + 1 {
		k.put("again", []byte("1"))
		k.put(fmt.Sprint(i), []byte("1"))
	}
	assert.Len(t, k.answers, maxKnownAnswers)
	_, kept := k.get("again")
	assert.True(t, kept)
	k.put("large", make([]byte, maxKnownBytes-len("large")))
	assert.Len(t, k.answers, 1)
}
