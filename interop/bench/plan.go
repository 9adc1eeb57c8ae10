package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/interop/bench/load"
)

type client string

const (
	sdk        client = "sdk"
	sdkBatched client = "sdk-batched"
	java       client = "java"
	javaTuned  client = "java-tuned"
	clientGo   client = "clientgo"
	grpcGo     client = "grpcgo"
	bare       client = "bare"
)

func (c client) isJava() bool { return c == java || c == javaTuned }

// program names the Go program that is the client. On the proxy and the gateway every client speaks gRPC.
func (c client) program(b broker) string {
	if c == sdkBatched {
		c = sdk
	}
	if c == sdk && b.speaksGRPC() {
		return "sdkgrpc"
	}
	return string(c)
}

type broker string

const (
	apache5  broker = "apache"
	distant  broker = "distant" // Apache, behind a relay
	bundled  broker = "bundled"
	proxy    broker = "proxy"   // Apache's, in front of its broker
	gateway  broker = "gateway" // the gRPC port of rmq dev
	noBroker broker = "file"
)

func brokers() []broker { return []broker{distant, apache5, proxy, gateway, bundled, noBroker} }

func (b broker) speaksGRPC() bool { return b == proxy || b == gateway }

// scenario is one kind of work, and who does it on which broker.
type scenario struct {
	name, title        string
	work               load.Work
	size               int     // default 1 KiB
	queues             int     // default 8
	callers            int     // for sending
	backlogs           float64 // for consuming: the topic's size, in usual backlogs
	roundTrip          time.Duration
	ordered, outliers  bool
	handler            time.Duration
	keys, rate, groups int
	restart            bool // the broker restarts when the round has begun, and then gets one message
	heap               int  // bytes that a Go client holds besides
	syncFlush          bool
	cold               bool // each round has a new client process and, if it can be chilled, a cold broker
	clients            map[broker][]client
}

func (s scenario) bodySize() int   { return cmp.Or(s.size, 1024) }
func (s scenario) queueCount() int { return cmp.Or(s.queues, 8) }

// isSteady reports whether waiting, not the machine's speed, sets the figures, so that one round is enough.
func (s scenario) isSteady() bool { return s.handler > 0 || s.work == load.Groups }

// key names a row of results.
type key struct {
	scenario string
	broker   broker
	client   client
}

func (k key) String() string { return k.scenario + "/" + string(k.broker) + "/" + string(k.client) }

// The scenarios that time servers, not messages.
const startUp, idle = "start", "idle"

// heat is the scenarios whose figures are compared with each other. Their rounds alternate. They have one flush mode.
type heat []scenario

func scenarios() []scenario {
	return slices.Concat(slices.Concat(distantHeats(), heats(), proxyHeats())...)
}

// distantHeats have 4 queues, as a topic that a send creates does.
func distantHeats() (all []heat) {
	javas, javaAndSDK, sdkAlone := []client{java, javaTuned, sdk}, []client{java, sdk}, []client{sdk}
	add := func(roundTrip time.Duration, clients []client, s scenario) {
		s.name, s.roundTrip, s.queues, s.clients = fmt.Sprint("net", roundTrip.Milliseconds(), "-", s.name), roundTrip, 4, map[broker][]client{distant: clients}
		all = append(all, heat{s})
	}
	const far, near = 20 * time.Millisecond, 2 * time.Millisecond
	// The rates are a half and a third of what Java can consume.
	for _, link := range []struct {
		roundTrip time.Duration
		backlogs  float64
		rate      int
	}{{far, 0.05, 2900}, {near, 0.2, 12_000}} {
		for _, s := range []struct {
			clients []client
			scenario
		}{
			{javas, scenario{name: "push", title: "Push", work: load.Push, backlogs: link.backlogs}},
			{javaAndSDK, scenario{name: "ordered-push", title: "Ordered push", work: load.Push, ordered: true, backlogs: link.backlogs}},
			{javaAndSDK, scenario{name: "pop", title: "Pop", work: load.Pop, backlogs: link.backlogs / 2}},
			{sdkAlone, scenario{name: "ordered-pop", title: "Ordered pop", work: load.Pop, ordered: true, backlogs: link.backlogs / 3}},
			{javas, scenario{name: "async", title: "Async sends, no key", work: load.SendAsync}},
			{javaAndSDK, scenario{name: "async-key", title: "Async sends, one key", work: load.SendAsync, keys: 1}},
			{javaAndSDK, scenario{name: "async-keys", title: "Async sends, 100 keys", work: load.SendAsync, keys: 100}},
			{javaAndSDK, scenario{name: "latency", title: "Send to handler", work: load.Latency, rate: link.rate}},
		} {
			add(link.roundTrip, s.clients, s.scenario)
		}
	}
	for _, work := range []load.Work{load.Push, load.Pop} {
		for _, handler := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
			s := scenario{name: fmt.Sprint("handler-", work, "-", handler), title: fmt.Sprintf("%s, %d ms", work, handler.Milliseconds()), work: work, handler: handler}
			s.backlogs = 0.01 + 0.2/float64(handler.Milliseconds())
			add(far, javaAndSDK, s)
			s.name, s.title, s.outliers = s.name+"-outliers", s.title+", with outliers", true
			add(far, sdkAlone, s)
		}
	}
	return all
}

func proxyHeats() []heat {
	type on = map[broker][]client
	return []heat{
		{{name: "grpc-send", title: "Sync sends over gRPC, 64 callers", work: load.Send, callers: 64, clients: on{proxy: {java, grpcGo, sdk}, gateway: {grpcGo, sdk}}}},
		{{name: "grpc-push", title: "Push consume over gRPC", work: load.Push, backlogs: 0.05, clients: on{proxy: {java, grpcGo, sdk}, gateway: {grpcGo, sdk}}}},
	}
}

// heats are in the order in which they run.
func heats() []heat {
	type on = map[broker][]client
	all, javaAndSDK, sdkAlone := []client{java, clientGo, sdk}, []client{java, sdk}, []client{sdk}
	usual := on{apache5: all, bundled: sdkAlone}
	return []heat{
		{{name: "send-64", title: "Sync sends, 64 callers", work: load.Send, callers: 64,
			clients: on{apache5: {java, clientGo, sdk, sdkBatched}, bundled: {java, clientGo, sdk, sdkBatched}, noBroker: {bare}}}},
		{{name: "send-1", title: "Sync sends, 1 caller", work: load.Send, callers: 1, clients: on{apache5: all, bundled: sdkAlone, noBroker: {bare}}}},
		{{name: "sync-flush", title: "Sync sends, 64 callers, sync flush", work: load.Send, callers: 64, syncFlush: true, clients: usual}},
		{{name: "send-1024", title: "Sync sends, 1,024 callers", work: load.Send, callers: 1024, clients: usual}},
		{{name: "send-100B", title: "Sync sends, 64 callers, 100 B", work: load.Send, callers: 64, size: 100, clients: usual}},
		{{name: "send-64KiB", title: "Sync sends, 64 callers, 64 KiB, no compression", work: load.Send, callers: 64, size: 64 << 10, clients: usual}},
		{
			{name: "push", title: "Push consume", work: load.Push, backlogs: 1, clients: on{apache5: all, bundled: javaAndSDK}},
			{name: "push-heap", title: "The same in a program with a 32 MiB heap", work: load.Push, backlogs: 1, heap: 32 << 20,
				clients: on{apache5: {clientGo, sdk}, bundled: sdkAlone}},
		},
		{
			{name: "push-cold", title: "Push consume, cold start", work: load.Push, backlogs: 1, cold: true,
				clients: on{apache5: sdkAlone, bundled: sdkAlone}},
			{name: "push-tenfold", title: "Push consume, cold start, tenfold backlog", work: load.Push, backlogs: 10, cold: true,
				clients: on{apache5: sdkAlone, bundled: sdkAlone}},
		},
		{{name: "pop", title: "Pop consume", work: load.Pop, backlogs: 0.2, clients: on{apache5: javaAndSDK, bundled: sdkAlone}}},
		{{name: "large", title: "push, 200 ms, 4 MiB bodies on 64 queues", work: load.Push, backlogs: 0.001, size: 4<<20 - 1024, queues: 64,
			handler: 200 * time.Millisecond, clients: on{bundled: sdkAlone}}},
		{{name: "groups-200", title: "200 idle groups", work: load.Groups, groups: 200, queues: 4, clients: on{bundled: sdkAlone}}},
		{{name: "groups-2000", title: "2,000 idle groups", work: load.Groups, groups: 2000, queues: 4, clients: on{bundled: sdkAlone}}},
		{{name: "groups-restart", title: "2,000 groups, from a broker's restart until each has a message", work: load.Groups, groups: 2000, queues: 4,
			restart: true, clients: on{bundled: sdkAlone}}},
		// These come late, because Apache's one broker keeps their queues.
		{
			{name: "send-queues", title: "Sync sends, 64 callers, 1,000 queues", work: load.Send, callers: 64, queues: 1000,
				clients: on{apache5: javaAndSDK, bundled: sdkAlone}},
			{name: "send-few", title: "The same with 8 queues", work: load.Send, callers: 64, clients: on{bundled: sdkAlone}},
		},
		{
			{name: "push-queues", title: "Push consume, 1,000 queues", work: load.Push, backlogs: 1, queues: 1000,
				clients: on{apache5: javaAndSDK, bundled: sdkAlone}},
			{name: "push-few", title: "The same with 8 queues", work: load.Push, backlogs: 1, clients: on{bundled: sdkAlone}},
		},
		{{name: "control", title: "Sync sends, 64 callers, again at the end", work: load.Send, callers: 64, clients: on{apache5: {java}}}},
	}
}
