package testbed

import (
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// Name returns a new name that is valid for a topic or a group and shows which test made it.
func Name(t testing.TB) string {
	name := regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(strings.TrimPrefix(t.Name(), "Test"), "-")
	return name[:min(len(name), 32)] + "-" + rand.Text()[:8]
}

// Topic creates a new topic with that many queues on each master, and returns once it is in the routes.
// Attributes are "key=value".
func (b *Bed) Topic(t testing.TB, queues int, attributes ...string) string {
	t.Helper()
	name := Name(t)
	b.CreateTopic(t, name, queues, attributes...)
	return name
}

// CreateTopic is Topic for a name that the test chose, such as one in a namespace. It also resizes.
func (b *Bed) CreateTopic(t testing.TB, name string, queues int, attributes ...string) {
	t.Helper()
	header := &protocol.CreateTopicRequest{
		Topic:        name,
		DefaultTopic: protocol.TemplateTopic,
		ReadQueues:   int32(queues),
		WriteQueues:  int32(queues),
		Perm:         protocol.PermRead | protocol.PermWrite,
		FilterType:   protocol.SingleTag,
	}
	if len(attributes) > 0 {
		header.Attributes = "+" + strings.Join(attributes, ",+")
	}
	masters := b.Masters(t)
	var created time.Time
	b.Eventually(t, "the route of "+name, func() bool {
		// Apache's NameServers can miss one of two registrations that race.
		if created.IsZero() || b.IsApache() && time.Since(created) > time.Second {
			for _, addr := range masters {
				b.mustCall(t, addr, protocol.NewRequest(protocol.ReqCreateTopic, header, nil))
			}
			created = time.Now()
		}
		return !slices.ContainsFunc(b.nameServers(), func(addr string) bool {
			routed := b.routedQueues(t, addr, name)
			return len(routed) < len(masters) ||
				slices.ContainsFunc(routed, func(q protocol.QueueData) bool { return q.WriteQueues != header.WriteQueues })
		})
	})
}

// Group creates a new consumer group with its retry topic. If Apache 5 makes that topic itself,
// a Java consumer's first retry takes 41 s.
func (b *Bed) Group(t testing.TB) string {
	t.Helper()
	name := Name(t)
	b.CreateGroup(t, name)
	return name
}

// CreateGroup is Group for a name that the test chose.
func (b *Bed) CreateGroup(t testing.TB, name string) {
	t.Helper()
	for _, addr := range b.Masters(t) {
		b.mustCall(t, addr, protocol.NewRequest(protocol.ReqCreateGroup, nil, protocol.EncodeBody(protocol.NewGroupConfig(name))))
	}
	b.CreateTopic(t, protocol.RetryTopic(name), 1)
}

// Masters returns the masters' addresses, waiting until there is one.
func (b *Bed) Masters(t testing.TB) []string {
	t.Helper()
	var addrs []string
	b.Eventually(t, "a master to register", func() bool {
		var cluster protocol.ClusterInfo
		response := b.mustCall(t, b.nameServers()[0], protocol.NewRequest(protocol.ReqClusterInfo, nil, nil))
		require.NoError(t, protocol.DecodeBody(response.Body, &cluster))
		for _, broker := range cluster.Brokers {
			if addr, ok := broker.Addrs[protocol.MasterID]; ok {
				addrs = append(addrs, addr)
			}
		}
		return len(addrs) > 0
	})
	slices.Sort(addrs)
	return addrs
}

// HasRoute reports whether the first NameServer knows topic.
func (b *Bed) HasRoute(t testing.TB, topic string) bool {
	t.Helper()
	return len(b.routedQueues(t, b.nameServers()[0], topic)) > 0
}

// Committed returns the sum of the offsets that the masters hold for group on topic.
func (b *Bed) Committed(t testing.TB, group, topic string) int64 {
	t.Helper()
	var sum int64
	for _, addr := range b.Masters(t) {
		var progress protocol.GroupProgress
		response := b.mustCall(t, addr, protocol.NewRequest(protocol.ReqGroupProgress, &protocol.GroupProgressRequest{Group: group, Topic: topic}, nil))
		require.NoError(t, protocol.DecodeBody(response.Body, &progress))
		for _, queue := range progress.Queues {
			sum += queue.Committed
		}
	}
	return sum
}

// Call makes one request on a connection of its own. Any answer but success is a *remoting.ResponseError.
func (b *Bed) Call(t testing.TB, addr string, request *remoting.Command) (*remoting.Command, error) {
	conn, err := remoting.Dial(t.Context(), addr, remoting.Config{TLS: b.TLS, DialTimeout: b.Patience})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if b.AccessKey != "" {
		protocol.Sign(request, b.AccessKey, b.SecretKey, "")
	}
	response, err := conn.Call(t.Context(), request, b.Patience)
	if err != nil {
		return nil, err
	}
	return response, protocol.ResponseErr(response, addr)
}

func (b *Bed) mustCall(t testing.TB, addr string, request *remoting.Command) *remoting.Command {
	t.Helper()
	response, err := b.Call(t, addr, request)
	require.NoError(t, err, "request %d", request.Code)
	return response
}

// routedQueues returns what a NameServer lists of topic on each broker, which is nothing if it is unknown.
func (b *Bed) routedQueues(t testing.TB, nameServer, topic string) []protocol.QueueData {
	t.Helper()
	response, err := b.Call(t, nameServer, protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil))
	if errors.Is(err, &remoting.ResponseError{Code: protocol.TopicNotExist}) {
		return nil
	}
	require.NoError(t, err)
	var route protocol.Route
	require.NoError(t, protocol.DecodeBody(response.Body, &route))
	return route.Queues
}

func (b *Bed) nameServers() []string { return strings.Split(b.NameServer, ";") }
