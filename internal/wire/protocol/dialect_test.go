package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func reencode[T any](body []byte) ([]byte, error) {
	var decoded T
	err := DecodeBody(body, &decoded)
	return EncodeBody(decoded), err
}

type reencoder func([]byte) ([]byte, error)

func recordedBodyType(v *vector) reencoder {
	if !v.cmd.IsResponse() {
		return map[int32]reencoder{
			ReqHeartbeat: reencode[Heartbeat], ReqLockQueues: reencode[LockQueues], ReqUnlockQueues: reencode[LockQueues],
			ReqCheckFilter: reencode[CheckFilter], ReqRegisterBroker: reencode[Registration], ReqCreateGroup: reencode[GroupConfig],
			ReqResetClientOffsets: reencode[OffsetTable], ReqDataVersion: reencode[DataVersion], ReqBatchAck: reencode[BatchAck],
			ReqQueryAssignment: reencode[QueryAssignment], ReqSetRequestMode: reencode[RequestMode],
		}[v.cmd.Code]
	}
	return map[int32]reencoder{
		ReqAllTopicConfigs: reencode[TopicTable], ReqBrokerRuntime: reencode[KVTable], ReqGroupMembers: reencode[GroupMembers],
		ReqLockQueues: reencode[LockedQueues], ReqRoute: reencode[Route], ReqClusterInfo: reencode[ClusterInfo],
		ReqAllGroupConfigs: reencode[GroupTable], ReqTopicOffsets: reencode[TopicOffsets], ReqConsumerConnections: reencode[Connections],
		ReqProducerConnections: reencode[Connections], ReqAllTopics: reencode[TopicList], ReqGroupProgress: reencode[GroupProgress],
		ReqListKV: reencode[KVTable], ReqReportOffsets: reencode[ReportedOffsets], ReqResetOffsets: reencode[OffsetTable],
		ReqClientOffsets: reencode[ClientOffsets], ReqGroupsOfTopic: reencode[GroupList], ReqTimeSpan: reencode[TimeSpans],
		ReqSystemTopics: reencode[TopicList], ReqBrokerSystemTopics: reencode[TopicList], ReqRunningInfo: reencode[RunningInfo],
		ReqConsumeDirectly: reencode[ConsumedDirectly], ReqStatistics: reencode[Statistics], ReqDataVersion: reencode[DataVersion],
		ReqAllProducers: reencode[AllProducers], ReqTopicsOfGroup: reencode[TopicList], ReqTopicConfig: reencode[TopicConfig],
		ReqGroupConfig: reencode[GroupConfig], ReqQueryAssignment: reencode[Assignments], ReqBrokerMembers: reencode[BrokerMembers],
	}[v.Answers]
}

// leaves flattens JSON to one entry per scalar. Both spellings of a queue-keyed map give the same paths.
func leaves(t *testing.T, text []byte) map[string]string {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var root any
	require.NoError(t, decoder.Decode(&root))
	found := make(map[string]string)
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				if strings.HasPrefix(key, "{") {
					key = fmt.Sprint(leaves(t, []byte(key)))
				}
				walk(path+"/"+key, child)
			}
		case []any:
			for i, child := range node {
				if pair, ok := child.([]any); ok {
					key, _ := json.Marshal(pair[0])
					walk(fmt.Sprint(path, "/", leaves(t, key)), pair[1])
				} else {
					walk(fmt.Sprint(path, "/", i), child)
				}
			}
		case json.Number:
			found[path] = node.String()
			if f, _ := node.Float64(); strings.ContainsAny(node.String(), ".E") {
				found[path] = strconv.FormatFloat(f, 'f', -1, 64)
			}
		default:
			found[path] = fmt.Sprint(node)
		}
	}
	walk("", root)
	return found
}

func dialectLeaves(t *testing.T, body []byte) map[string]string {
	strict, err := strictJSON(body)
	require.NoError(t, err)
	return leaves(t, strict)
}

func TestRecordedBodiesDecode(t *testing.T) {
	forVectors(t, func(v *vector) bool { return v.Expect.JSON != nil }, func(t *testing.T, v *vector) {
		assert.Equal(t, leaves(t, v.Expect.JSON), dialectLeaves(t, v.cmd.Body))
	})
}

// Decoding and encoding again must keep every recorded value, apart from the fields listed, and invent only zero values.
func TestRecordedBodiesSurviveTheirTypes(t *testing.T) {
	unused := []string{
		"heartbeatFingerprint", "withoutSub", "onlyThisBroker", "mappingDataVersion", "transactionMsg", "tryUnlockTimes",
		"dropped", "StampStr", "jstack",
	}
	forVectors(t, func(v *vector) bool { return v.Expect.JSON != nil && recordedBodyType(v) != nil }, func(t *testing.T, v *vector) {
		again, err := recordedBodyType(v)(v.cmd.Body)
		require.NoError(t, err)
		want, got := leaves(t, v.Expect.JSON), dialectLeaves(t, again)
		if want["/consumeResult"] == "0" {
			want["/consumeResult"] = string(ConsumeSuccess)
		}
		for path, value := range want {
			if value != "" && !slices.ContainsFunc(unused, func(name string) bool { return strings.Contains(path, name) }) {
				assert.Equal(t, value, got[path], path)
			}
			delete(got, path)
		}
		for path, value := range got {
			assert.Contains(t, []string{"0", "false", ""}, value, path)
		}
	})
}

func TestEverySpellingOfARouteDecodesAlike(t *testing.T) {
	want := Route{Brokers: []BrokerData{{BrokerName: "a/中", Addrs: map[int64]string{0: "h:1", 1: "::1:2"}}}}
	for _, body := range []string{
		`{"brokerDatas":[{"brokerAddrs":{0:"h:1",1:"::1:2"},"brokerName":"a/中"}]}`,
		`{"brokerDatas":[{"brokerAddrs":{"0":"h:1","1":"::1:2"},"brokerName":"a\/\u4e2d"}],"queueDatas":null}`,
		` { "new" : {{"k":1}:[1.0E-5,null]}, "brokerDatas" : [ {"brokerName":"a/中", "brokerAddrs":{ 1 :"::1:2", 0:"h:1"}} ] } `,
	} {
		var got Route
		require.NoError(t, DecodeBody([]byte(body), &got))
		assert.Equal(t, want, got)
	}
}

func TestBodiesAreWrittenAsEveryPeerReadsThem(t *testing.T) {
	assert.Equal(t, `{"offsetTable":{{"topic":"T","brokerName":"b","queueId":0}:9007199254740993}}`,
		string(EncodeBody(OffsetTable{Offsets: QueueMap[int64]{{Topic: "T", BrokerName: "b"}: 1<<53 + 1}})))
	assert.JSONEq(t, `{"brokerDatas":[],"queueDatas":[],"filterServerTable":{}}`, string(EncodeBody(Route{})))
	assert.Contains(t, string(EncodeBody(BrokerData{Addrs: map[int64]string{1: "b", 0: "a"}})), `{"0":"a","1":"b"}`)
}

func TestMalformedBodiesNameTheCause(t *testing.T) {
	for body, cause := range map[string]string{
		``:                               "want a value",
		`{"offsetTable":{"$ref":"$.a"}}`: "$ref",
		strings.Repeat("[", 1000):        "nested too deeply",
		`{{{"a":1}:1}:1}`:                "inside an object key",
		`{"a":"b`:                        "unfinished string",
		`{}x`:                            "text after the end",
	} {
		assert.ErrorContains(t, DecodeBody([]byte(body), new(OffsetTable)), cause)
	}
}

func TestRunningInfoWithUnescapedStacks(t *testing.T) {
	stacks := "goroutine 1 [running]:\n\tmain.f(\"x\") C:\\src"
	info, err := DecodeRunningInfo([]byte(`{"properties":{"n":5},"mqTable":{}, "jstack":"` + stacks + `" }`))
	require.NoError(t, err)
	assert.Equal(t, stacks, info.Stacks)
	assert.Equal(t, Scalar("5"), info.Properties["n"])
}
