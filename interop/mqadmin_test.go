package interop

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/peer"
)

// operator runs Apache's mqadmin 5.5.0 on a bundled cluster of its own, which has the topic "orders" with two queues.
type operator struct {
	foreign
	broker string
}

func newOperator(t *testing.T) operator {
	t.Parallel()
	bed := testbed.StartBundled(t)
	bed.CreateTopic(t, "orders", 2)
	return operator{foreignOn(t, bed, apache.V5), bed.Masters(t)[0]}
}

// run returns a command's output with each run of white space made one space. BROKER stands for the broker's address.
func (o operator) run(command string) string {
	o.t.Helper()
	args := strings.Fields(strings.ReplaceAll(command, "BROKER", o.broker))
	out := strings.Join(strings.Fields(mqadmin(o.t, apache.V5, o.bed, args...)), " ")
	require.NotContains(o.t, out, "Exception:", command)
	return out
}

// shows checks that a command's output matches each pattern.
func (o operator) shows(command string, patterns ...string) {
	o.t.Helper()
	out := o.run(command)
	for _, pattern := range patterns {
		assert.Regexp(o.t, strings.ReplaceAll(pattern, "BROKER", regexp.QuoteMeta(o.broker)), out, command)
	}
}

func (o operator) fails(command, cause string) {
	o.t.Helper()
	_, err := o.MQAdmin(o.bed.Context(o.t), o.conn, strings.Fields(strings.ReplaceAll(command, "BROKER", o.broker))...)
	assert.ErrorContains(o.t, err, cause, command)
}

// fill sends "order-0000" and on to queue 0, with the tag "paid" and the keys "key-0" and on.
func (o operator) fill(n int) []peer.Receipt {
	messages := messagesOf("orders", numbered("order", n)...)
	for i := range messages {
		messages[i].Tag, messages[i].Keys = "paid", []string{"key-" + strconv.Itoa(i)}
	}
	queue := &peer.Queue{Topic: "orders", Broker: "broker-a"}
	return o.sendWith(o.producer(peer.ProducerConfig{Group: "shop"}), peer.Send{Mode: peer.ToQueue, Queue: queue, Messages: messages})
}

// bodyFile returns the place, fixed in mqadmin, where it saves a message that it shows. The test's end removes the file.
func (o operator) bodyFile(sent peer.Receipt) string {
	path := "/tmp/rocketmq/msgbodys/" + sent.ID
	o.t.Cleanup(func() { os.Remove(path) })
	return path
}

func (o operator) awaitCommitted(group string, want int64) {
	o.t.Helper()
	o.bed.Eventually(o.t, "the group's commit", func() bool { return o.bed.Committed(o.t, group, "orders") == want })
}

func TestMQAdminOnTheCluster(t *testing.T) {
	o := newOperator(t)
	o.fill(5)
	o.shows("clusterList", `DefaultCluster broker-a 0 BROKER V5_5_0 `, ` true$`)
	o.shows("clusterList -m", `DefaultCluster broker-a 0 0 5 0$`)
	o.shows("brokerStatus -b BROKER", `msgPutTotalTodayNow : 5 `, `msgGetTotalTodayNow : 0 `, `brokerVersionDesc : V5_5_0`)

	o.shows("getBrokerConfig -b BROKER", `maxMessageSize = 4194304 `, `brokerName = broker-a `, `messageDelayLevel = 1s 1s `)
	o.shows("updateBrokerConfig -b BROKER -k maxMessageSize -v 4", `success`)
	o.shows("getBrokerConfig -c DefaultCluster", `maxMessageSize = 4 `)
	o.fails("sendMessage -t orders -p 12345", "maxMessageSize")
	o.fails("updateBrokerConfig -b BROKER -k storePathRootDir -v /elsewhere", "remotely")
	o.fails("updateBrokerConfig -b BROKER -k flushDiskType -v SYNC_FLUSH", "only at start")

	o.shows("wipeWritePerm -b broker-a", `OK, [1-9]`)
	o.run("updateTopic -b BROKER -t other")
	o.shows("topicRoute -t orders", `"perm":4`)
	o.shows("addWritePerm -b broker-a", `OK, [1-9]`)
	o.shows("topicRoute -t orders", `"perm":6`)

	o.shows("updateKvConfig -s colours -k sky -v blue", `success`)
	value, err := o.bed.Call(t, o.bed.NameServer, protocol.NewRequest(protocol.ReqGetKV, &protocol.KVRequest{Namespace: "colours", Key: "sky"}, nil))
	require.NoError(t, err)
	require.Equal(t, "blue", value.Fields.Get("value"))
}

func TestMQAdminOnTopics(t *testing.T) {
	o := newOperator(t)
	o.fill(3)
	o.shows("topicStatus -t orders", `broker-a 0 0 3 \d{4}-\S+ \S+ broker-a 1 0 0`)
	o.shows("updateTopic -c DefaultCluster -t refunds -r 3 -w 2 -a +message.type=FIFO", `create topic to BROKER success`)
	o.shows("topicRoute -t refunds", `"readQueueNums":3`, `"writeQueueNums":2`, `"perm":6`, `BROKER`)
	o.shows("topicList", `\borders\b`, `\brefunds\b`)
	o.shows("topicList -c", `DefaultCluster refunds`)
	o.shows("updateTopicPerm -c DefaultCluster -t refunds -p 4", `from 6 to 4`)
	o.shows("topicRoute -t refunds", `"readQueueNums":3`, `"perm":4`)

	o.shows("deleteTopic -c DefaultCluster -t orders", `from cluster \[DefaultCluster\] success`, `from NameServer success`)
	require.NotContains(t, o.run("topicList"), "orders")
	o.run("updateTopic -b BROKER -t orders -r 1 -w 1")
	o.shows("topicStatus -t orders", `broker-a 0 0 0`)
}

func TestMQAdminOnMessages(t *testing.T) {
	o := newOperator(t)
	second := o.fill(3)[1]
	describesSecond := []string{`Topic: orders Tags: \[paid\] Keys: \[key-1\] Queue ID: 0 Queue Offset: 1 `, `Store Host: BROKER`}
	o.shows("queryMsgById -t orders -i "+second.OffsetID, describesSecond...)
	o.shows("queryMsgByUniqueKey -t orders -i "+second.ID, describesSecond...)
	o.shows("queryMsgByOffset -t orders -b broker-a -i 0 -o 1", describesSecond...)
	body, err := os.ReadFile(o.bodyFile(second))
	require.NoError(t, err)
	require.Equal(t, "order-0001", string(body))
	o.shows("queryMsgByKey -t orders -k key-1", `^[^0-9]*`+second.ID+` 0 1`)

	o.shows("sendMessage -t orders -b broker-a -i 1 -c refunded -k key-9 -p by-hand", `broker-a 1 SEND_OK`)
	o.shows("printMsg -t orders", `BODY: order-0000 .*BODY: order-0001 .*BODY: order-0002`, `BODY: by-hand`)
	refunded := o.run("printMsg -t orders -s refunded")
	require.Contains(t, refunded, "by-hand")
	require.NotContains(t, refunded, "order-0")
}

func TestMQAdminOnALiveGroup(t *testing.T) {
	o := newOperator(t)
	first := o.fill(5)[0]
	c := o.consumer(peer.ConsumerConfig{Group: "billing", Topic: "orders", Tags: "paid"})
	o.await(c, 5)
	o.awaitCommitted("billing", 5)

	o.shows("statsAll -t orders", `orders billing 0 0\.\d+ 0\.\d+ 5 5$`)
	o.shows("consumerProgress -g billing -s true", `orders broker-a 0 5 5 \S+ 0 0 `, `Consume Diff Total: 0`)
	o.shows("consumerProgress", `billing 1 V5_5_0 PUSH CLUSTERING`)
	o.shows("consumerConnection -g billing", `127\.0\.0\.1:\d+ JAVA V5_5_0`, `orders paid`, `ConsumeType: CONSUME_PASSIVELY`, `MessageModel: CLUSTERING`)
	clientID := regexp.MustCompile(`#Version (\S+)`).FindStringSubmatch(o.run("consumerConnection -g billing"))[1]
	o.shows("consumerStatus -g billing -s -i "+clientID, `consumerGroup ?: billing`, `orders broker-a 0 5 `, `ConsumeMessageThread_billing`)
	o.bed.Eventually(t, "the producer's heartbeat", func() bool {
		_, err := o.bed.Call(t, o.broker, protocol.NewRequest(protocol.ReqProducerConnections, &protocol.ProducerGroupRequest{Group: "shop"}, nil))
		return err == nil
	})
	o.shows("producerConnection -g shop -t orders", `^0001 \S+ 127\.0\.0\.1:\d+ JAVA V5_5_0$`)

	o.bodyFile(first)
	o.shows("queryMsgById -t orders -i "+first.OffsetID, `consumerGroup=billing, trackType=CONSUMED,`)
	o.shows("queryMsgById -t orders -g billing -d "+clientID+" -i "+first.OffsetID, `CR_SUCCESS`)
	o.await(c, 6)
	o.shows("resetOffsetByTime -g billing -t orders -s 1", `broker-a 0 0`)
	require.ElementsMatch(t, numbered("order", 5), bodiesOf(o.await(c, 11)[6:]))
}

func TestMQAdminOnAnOfflineGroup(t *testing.T) {
	o := newOperator(t)
	o.fill(5)
	o.shows("updateSubGroup -c DefaultCluster -g audit -r 3", `create subscription group to BROKER success`)
	o.shows("getConsumerConfig -g audit", `retryMaxTimes = 3 `)
	progress := "consumerProgress -g audit -t orders"
	o.shows("skipAccumulatedMessage -g audit -t orders", `broker-a 0 5`)
	o.shows(progress, `orders broker-a 0 5 5 0 `, `Consume Diff Total: 0`)
	o.shows("resetOffsetByTime -g audit -t orders -s 1", `broker-a 0 0`)
	o.shows(progress, `orders broker-a 0 5 0 5 `, `Consume Diff Total: 5`)
	o.run("resetOffsetByTime -g audit -t orders -s 1 -b BROKER -q 0 -o 2")
	o.shows(progress, `orders broker-a 0 5 2 3 `, `Consume Diff Total: 3`)

	o.shows("setConsumeMode -c DefaultCluster -t orders -g audit -m POP -q 0", `set consume mode to BROKER success`)
	c := o.consumer(peer.ConsumerConfig{Kind: peer.Pop, Group: "audit", Topic: "orders"})
	popped := o.await(c, 3)
	require.ElementsMatch(t, numbered("order", 5)[2:], bodiesOf(popped))
	require.NotEmpty(t, popped[0].Properties[protocol.PropPopReceipt])
	require.NoError(t, c.Close(o.bed.Context(t)))

	o.shows("deleteSubGroup -c DefaultCluster -g audit -r true", `delete subscription group \[audit\] from broker \[BROKER\]`)
	require.NotContains(t, o.run("getConsumerConfig -g audit"), "retryMaxTimes")
	require.NotContains(t, o.run("topicList"), "%RETRY%audit")
	require.Zero(t, o.bed.Committed(t, "audit", "orders"))
}
