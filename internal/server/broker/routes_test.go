package broker

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// documentedCodes returns the numbers in the first column of a section's table.
func documentedCodes(t *testing.T, heading string) (codes []int32) {
	page, err := os.ReadFile("../../../docs/requests.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## "+heading)
	section, _, _ = strings.Cut(section, "## ")
	for _, row := range regexp.MustCompile(`(?m)^\| ([0-9, ]+) \|`).FindAllStringSubmatch(section, -1) {
		for text := range strings.SplitSeq(row[1], ", ") {
			code, err := strconv.ParseInt(text, 10, 32)
			require.NoError(t, err)
			codes = append(codes, int32(code))
		}
	}
	return codes
}

// answeredCodes sends an empty request of every code in the ranges that Apache and this broker use.
func answeredCodes(p *peer) (codes []int32) {
	responses := make(map[int32]<-chan *remoting.Command)
	for _, span := range [][2]int32{{0, 5100}, {protocol.ReqTopicUsage, protocol.ReqTopicUsage + 100}, {200000, 200200}} {
		for code := span[0]; code < span[1]; code++ {
			responses[code] = p.begin(protocol.NewRequest(code, nil, nil))
		}
	}
	for code, pending := range responses {
		response := receive(p.t, pending)
		require.NotContains(p.t, response.Remark, "internal error", "request %d", code)
		if response.Code != protocol.NotSupported {
			codes = append(codes, code)
		}
	}
	return codes
}

func TestTheManualListsExactlyWhatIsAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	require.ElementsMatch(t, documentedCodes(t, "Broker"), answeredCodes(r.peer))
	require.Len(t, documentedCodes(t, "Broker"), len(r.broker.dispatcher.routes))
	require.ElementsMatch(t, documentedCodes(t, "NameServer"), answeredCodes(dial(t, startNameServer(t, anyPort).Addr().String())))
}

func TestEveryRequestPassesAccessControl(t *testing.T) {
	t.Parallel()
	policy, err := acl.New(acl.Account{
		AccessKey: "application", SecretKey: "its-secret", DefaultGroup: acl.Sub, Topics: map[string]acl.Right{"inbox": acl.Pub},
	})
	require.NoError(t, err)
	r := newRig(t, "aclEnable=true", func(r *rig) { r.env.ACL = policy })
	for code := range r.broker.dispatcher.routes {
		r.expect(protocol.NoPermission, protocol.NewRequest(code, nil, nil))
	}
	signed := func(request *remoting.Command) *remoting.Command {
		protocol.Sign(request, "application", "its-secret", "")
		return request
	}
	logOffset := logOffsetOf(t, r.sent(signed(sendRequest("inbox", 0, "private"))).OffsetIDs)
	r.refused(protocol.NoPermission, "inbox", signed(protocol.NewRequest(protocol.ReqSendBack, sendBackHeader("g", logOffset, -1, 16), nil)))
}

func TestOnlyTheLeaderWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.send("orders", 0, "a")
	r.commit("g", "orders", 0, 0)
	r.broker.role.leader.Store(false)
	writes := r.broker.Snapshot().Store.Writes

	r.expect(protocol.ServiceNotAvailable, sendRequest("orders", 0, "b"))
	r.expect(protocol.ServiceNotAvailable, commitRequest("g", "orders", 0, 1))
	r.expect(protocol.ServiceNotAvailable, topicRequest("other", 1, 1, readWrite))
	r.join("c", consumerData("g"), consumerData("new"))
	require.Equal(t, pulled{protocol.Success, 1, "a"}, r.pull(pullHeader("orders", 0, 0)))
	require.Equal(t, writes, r.broker.Snapshot().Store.Writes)
}

// FuzzRequests takes the fields as "name=value" words. Whatever they are, a request gets an answer and no panic.
func FuzzRequests(f *testing.F) {
	const names = "topic=orders group=g consumerGroup=g groupName=g queueId=0 "
	r := newRig(f, "longPollingEnable=false shortPollingTimeMills=1")
	r.send("orders", 0, "a")
	for code := range r.broker.dispatcher.routes {
		for _, n := range []string{"-9223372036854775808", "-2", "0", "2147483647", "9223372036854775807"} {
			numbers := "offset=N queueOffset=N commitOffset=N timestamp=N delayLevel=N maxMsgNums=1 sysFlag=6 suspendTimeoutMillis=N " +
				"readQueueNums=1 writeQueueNums=N perm=6 maxNum=N key=k beginTimestamp=N endTimestamp=N"
			if code != protocol.ReqDeleteTopic {
				f.Add(code, names+strings.ReplaceAll(numbers, "=N", "="+n), []byte(`{"clientID":"c","consumerDataSet":[null,{"groupName":"g"}]}`))
			}
		}
	}
	f.Add(protocol.ReqSendBatch, names+"batch=true", (&protocol.BatchItem{Body: []byte("a"), Properties: encodeProperties("TAGS", "t")}).Append(nil))
	f.Fuzz(func(t *testing.T, code int32, fields string, body []byte) {
		request := protocol.NewRequest(code, nil, body)
		for field := range strings.FieldsSeq(fields) {
			name, value, _ := strings.Cut(field, "=")
			if name != "pollTime" && len(name) < 100 {
				request.Fields.Add(name, value)
			}
		}
		r.answers <- success() // in case it is relayed back
		response, err := r.conn.Call(t.Context(), request, patience)
		require.NoError(t, err)
		require.NotContains(t, response.Remark, "internal error")
		drain(r.answers)
		drain(r.asked)
	})
}

func drain(commands chan *remoting.Command) {
	for {
		select {
		case <-commands:
		default:
			return
		}
	}
}

func TestAReplyIsNoWayIntoOtherTopics(t *testing.T) {
	t.Parallel()
	policy, err := acl.New(acl.Account{AccessKey: "nobody", SecretKey: "secret"})
	require.NoError(t, err)
	r := newRig(t, "aclEnable=true", func(r *rig) { r.env.ACL = policy })
	heartbeat := bodyRequest(protocol.ReqHeartbeat, protocol.Heartbeat{ClientID: "c", Producers: []protocol.ProducerData{{Group: "p"}}})
	reply := sendRequest("any_REPLY_TOPIC", 2, "x", protocol.PropReplyToClient, "c")
	reply.Code = protocol.ReqSendReplyV2
	r.answers <- success()
	for _, request := range []*remoting.Command{heartbeat, reply} {
		protocol.Sign(request, "nobody", "secret", "")
		r.expect(protocol.Success, request)
	}
	require.Equal(t, "x", string(r.nextAsked(protocol.ReqPushReply).Body))
	require.Equal(t, []string{"DefaultCluster_REPLY_TOPIC"}, r.broker.store.Topics())
	require.Empty(t, r.broker.catalog.metadata.Topics())
}
