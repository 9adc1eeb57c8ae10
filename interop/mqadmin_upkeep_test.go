package interop

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func (o operator) file(text string) string {
	path := filepath.Join(o.t.TempDir(), "list.json")
	require.NoError(o.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestMQAdminOnListsAndUpkeep(t *testing.T) {
	o := newOperator(t)
	sent := o.fill(3)
	o.shows("updateTopicList -b BROKER -f "+o.file(`[{"topicName":"a","readQueueNums":3,"writeQueueNums":3},{"topicName":"b","attributes":{"+message.type":"FIFO"}}]`), `success`)
	o.shows("updateSubGroupList -b BROKER -f "+o.file(`[{"groupName":"g1","retryMaxTimes":3},{"groupName":"g2"}]`), `success`)
	require.Contains(t, string(o.ask(protocol.ReqTopicConfig, &protocol.TopicRequest{Topic: "b"})), `"message.type":"FIFO"`)
	require.Contains(t, string(o.ask(protocol.ReqGroupConfig, &protocol.GroupNameRequest{Group: "g1"})), `"retryMaxTimes":3`)
	o.shows("setConsumeMode -b BROKER -t orders -g not-yet -m POP -q 1", `success`)

	o.ask(protocol.ReqCommitOffset, &protocol.CommitOffsetRequest{Group: "g1", Topic: "orders", Offset: 1})
	o.shows("brokerConsumeStats -b BROKER", `orders g1 broker-a 0 3 1 2 `, `Diff Total: 2`)
	o.shows("queryCq -t orders -q 0 -i 1 -c 5 -b BROKER", `max: 3, min: 0`, `idx: 1 .* idx: 2 `, `tagsCode=`+strconv.Itoa(int(protocol.JavaHash("paid"))))
	o.shows("queryMsgByKey -t orders -k paid -p T", sent[0].ID, sent[2].ID)
	o.shows("haStatus -b BROKER", `#MasterAddr BROKER #MasterCommitLogMaxOffset [1-9]\d* #SlaveNum 0`)
	for _, command := range []string{"cleanExpiredCQ", "cleanUnusedTopic", "deleteExpiredCommitLog"} {
		o.shows(command+" -b BROKER", `^success`)
	}
}

func (o operator) ask(code int32, header protocol.Header) []byte {
	reply, err := o.bed.Call(o.t, o.broker, protocol.NewRequest(code, header, nil))
	require.NoError(o.t, err)
	return reply.Body
}
