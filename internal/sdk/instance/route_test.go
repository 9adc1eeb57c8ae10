package instance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const sampleRoute = `{"brokerDatas":[{"brokerName":"b2","brokerAddrs":{2:"h:22",1:"h:21"}},{"brokerName":"b10","brokerAddrs":{0:"h:100",1:"h:101"}},
{"brokerName":"ro","brokerAddrs":{0:"h:3"}}],"queueDatas":[{"brokerName":"ro","perm":4,"readQueueNums":1,"writeQueueNums":1},
{"brokerName":"b2","perm":6,"readQueueNums":1,"writeQueueNums":1},{"brokerName":"b10","perm":6,"readQueueNums":1,"writeQueueNums":2}]}`

func parseRoute(text string) (*Route, error) {
	var data protocol.Route
	if err := protocol.DecodeBody([]byte(text), &data); err != nil {
		return nil, err
	}
	return newRoute("t", data)
}

func TestRoute(t *testing.T) {
	route, err := parseRoute(sampleRoute)
	require.NoError(t, err)
	require.Equal(t, "[t/b10/0 t/b2/0 t/ro/0]", fmt.Sprint(route.Readable))
	require.Equal(t, []QueueRange{{"b10", 2}, {"b2", 1}, {"ro", 1}}, route.SendList)
	require.True(t, route.Broker("ro").ReadOnly)
	require.Zero(t, route.Broker("ro").WriteQueues)
	_, err = route.Master("b2")
	require.ErrorIs(t, err, ErrQueueUnavailable)
	for _, c := range []struct {
		broker string
		id     int64
		want   string
	}{{"b10", 1, "h:101"}, {"b10", 5, "h:100"}, {"b2", 0, "h:21"}, {"gone", 0, ""}} {
		addr, _, _ := route.Reader(c.broker, c.id)
		require.Equal(t, c.want, addr)
	}

	dialect, err := parseRoute(strings.NewReplacer(`0:`, `"0":`, `1:`, `"1":`, `2:`, `"2":`, `"perm"`, `"new":{"x":[1]},"perm"`).Replace(sampleRoute))
	require.NoError(t, err)
	require.Equal(t, route, dialect)

	_, err = parseRoute(strings.ReplaceAll(sampleRoute, `"writeQueueNums":1`, `"writeQueueNums":2000000000`))
	require.ErrorContains(t, err, "limit")

	huge := protocol.BrokerData{BrokerName: "b", Addrs: map[int64]string{}}
	for id := range int64(10_000) {
		huge.Addrs[id] = fmt.Sprint("h:", id)
	}
	_, err = newRoute("t", protocol.Route{Brokers: []protocol.BrokerData{huge}})
	require.ErrorContains(t, err, "limit", "each would get goroutines and a connection")
}

func TestAPinnedListIsReadAsJavaReadsIt(t *testing.T) {
	pinned := func(config string) *Route {
		route, err := parseRoute(`{"orderTopicConf":"` + config + `",` + sampleRoute[1:])
		require.NoError(t, err)
		return route
	}
	require.Equal(t, []QueueRange{{"b2", 4}, {"gone", 1}, {" b10", 2}, {"b2", 1}}, pinned("b2:4;gone:1;ro:0; b10:2:x;b2:1;;").SendList)
	require.False(t, pinned("b2:1;b10:1").equal(pinned("b10:1;b2:1")))
	require.ErrorContains(t, pinned("b10:1;junk;b2:4").SendListErr, `"junk"`)
	require.Equal(t, pinned("").SendList, pinned("junk").SendList)
}

func TestARouteThatNobodyUsesIsForgotten(t *testing.T) {
	broker := scripted.Start(t, scripted.Accept)
	in := start(t, func(c *Config) { c.RouteInterval = 5 * time.Millisecond }, scripted.Start(t, routeTo(broker.Addr)))
	mustRoute(t, in, "t")
	eventually(t, func() bool {
		in.routes.mu.Lock()
		defer in.routes.mu.Unlock()
		e := in.routes.lookup("t")
		if e != nil {
			e.poll.usedAt = e.poll.usedAt.Add(-forgetAfter)
		}
		return e == nil
	})
	eventually(t, func() bool { return in.peers.get(broker.Addr) == nil })
}

func FuzzRoute(f *testing.F) {
	f.Add(sampleRoute)
	f.Add(`{"orderTopicConf":"b10:-1;:;b2:4",` + sampleRoute[1:])
	f.Fuzz(func(t *testing.T, text string) {
		if route, err := parseRoute(text); err == nil {
			require.Less(t, len(route.Readable)+len(route.SendList), 2*maxRouteQueues)
			require.True(t, route.equal(route))
		}
	})
}

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses("\uFEFFlocalhost:9876; 10.0.0.1:1,[::1]:2;::1:3\r\nhttp://ns.example:80;localhost:9876;")
	require.NoError(t, err)
	require.Equal(t, []string{"localhost:9876", "10.0.0.1:1", "[::1]:2", "[::1]:3", "ns.example:80"}, got)
	for _, bad := range []string{"", ";", "localhost", "9876", ":9876", "h:0", "h:65536", "::1", "https://h:1", "h:1/path"} {
		_, err := ParseAddresses(bad)
		require.Error(t, err, bad)
	}
}

func FuzzParseAddresses(f *testing.F) {
	f.Add("a:1;[::1]:2,::1:3")
	f.Fuzz(func(t *testing.T, list string) {
		if addrs, err := ParseAddresses(list); err == nil {
			again, err := ParseAddresses(strings.Join(addrs, ";"))
			require.NoError(t, err)
			require.Equal(t, addrs, again)
		}
	})
}
