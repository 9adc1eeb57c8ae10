package admin_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/admin"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/scripted"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// The peer is a NameServer and a broker that, like Apache's, deletes only what it is told to.
func TestDeleteGroupTakesTheRetryTopicsThatAreSurelyItsOwn(t *testing.T) {
	t.Parallel()
	own := []string{"%DLQ%eu_bills", "%RETRY%eu_bills_orders", "%RETRY%eu_bills+orders"}
	topics := protocol.TopicTable{Topics: map[string]protocol.TopicConfig{}}
	for _, name := range append([]string{
		"orders", "bills", "late",
		"%RETRY%eu_bills",      // also that of the group eu, if it pops bills
		"%RETRY%eu_bills_late", // also that of the group eu_bills_late
		"%RETRY%eu_orders",
	}, own...) {
		topics.Topics[name] = protocol.TopicConfig{Name: name}
	}
	groups := protocol.GroupTable{Groups: map[string]protocol.GroupConfig{"eu": {}, "eu_bills": {}, "eu_bills_late": {}}}

	peer := scripted.Start(t, scripted.Accept)
	route := scripted.Route(1, peer.Addr)
	bodies := map[int32][]byte{
		protocol.ReqClusterInfo:     protocol.EncodeBody(protocol.ClusterInfo{Brokers: map[string]protocol.BrokerData{"broker-a": route.Brokers[0]}}),
		protocol.ReqRoute:           protocol.EncodeBody(route),
		protocol.ReqAllTopicConfigs: protocol.EncodeBody(topics),
		protocol.ReqAllGroupConfigs: protocol.EncodeBody(groups),
	}
	var mu sync.Mutex
	named := map[int32][]string{}
	peer.Follow(func(request *remoting.Command) *remoting.Command {
		mu.Lock()
		defer mu.Unlock()
		named[request.Code] = append(named[request.Code], request.Fields.Get("topic"))
		return protocol.NewResponse(protocol.Success, nil, bodies[request.Code])
	})
	client, err := rocketmq.NewClient(peer.Addr)
	require.NoError(t, err)
	defer client.Close(context.Background())

	require.NoError(t, admin.New(client).DeleteGroup(t.Context(), "eu_bills"))
	mu.Lock()
	defer mu.Unlock()
	assert.ElementsMatch(t, own, named[protocol.ReqDeleteTopic])
	assert.ElementsMatch(t, own, named[protocol.ReqDeleteRoute])
}
