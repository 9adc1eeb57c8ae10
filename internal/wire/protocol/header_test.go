package protocol

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/remoting"
)

func recordedHeader(v *vector) Header {
	if v.cmd.IsResponse() {
		if len(v.Expect.ExtFields) == 0 {
			return nil
		}
		return map[int32]Header{
			ReqPull: &PullResponse{}, ReqQueryByKey: &QueryByKeyResponse{}, ReqQueryOffset: &OffsetResponse{},
			ReqOffsetAtTime: &OffsetResponse{}, ReqMaxOffset: &OffsetResponse{}, ReqMinOffset: &OffsetResponse{},
			ReqEarliestStoreTime: &TimeResponse{}, ReqGetKV: &KVResponse{}, ReqWipeWritePerm: &WipeWritePermResponse{},
			ReqAddWritePerm: &AddWritePermResponse{}, ReqDataVersion: &DataVersionResponse{}, ReqRecall: &RecallResponse{},
			ReqPop: &PopResponse{}, ReqChangeInvisible: &ChangeInvisibleResponse{},
		}[v.Answers]
	}
	return map[int32]Header{
		ReqPull: &PullRequest{}, ReqLitePull: &PullRequest{}, ReqQueryByKey: &QueryByKeyRequest{}, ReqQueryOffset: &QueryOffsetRequest{},
		ReqCommitOffset: &CommitOffsetRequest{}, ReqCreateTopic: &CreateTopicRequest{}, ReqOffsetAtTime: &OffsetAtTimeRequest{},
		ReqMaxOffset: &QueueRequest{}, ReqMinOffset: &QueueRequest{}, ReqEarliestStoreTime: &QueueRequest{},
		ReqViewMessage: &ViewMessageRequest{}, ReqUnregisterClient: &UnregisterClientRequest{}, ReqSendBack: &SendBackRequest{},
		ReqEndTransaction: &EndTransactionRequest{}, ReqGroupMembers: &GroupRequest{}, ReqCheckTransaction: &CheckTransactionRequest{},
		ReqMembersChanged: &GroupRequest{}, ReqPutKV: &KVRequest{}, ReqGetKV: &KVRequest{}, ReqDeleteKV: &KVRequest{}, ReqListKV: &KVRequest{},
		ReqRegisterBroker: &RegisterBrokerRequest{}, ReqUnregisterBroker: &BrokerIdentity{}, ReqDataVersion: &BrokerIdentity{},
		ReqRoute: &RouteRequest{}, ReqTopicOffsets: &TopicRequest{}, ReqConsumerConnections: &GroupRequest{},
		ReqProducerConnections: &ProducerGroupRequest{}, ReqWipeWritePerm: &BrokerNameRequest{}, ReqAddWritePerm: &BrokerNameRequest{},
		ReqDeleteGroup: &DeleteGroupRequest{}, ReqGroupProgress: &GroupProgressRequest{}, ReqDeleteTopic: &TopicRequest{},
		ReqDeleteRoute: &DeleteRouteRequest{}, ReqResetClientOffsets: &ResetOffsetsRequest{}, ReqResetOffsets: &ResetOffsetsRequest{},
		ReqReportOffsets: &TopicGroupRequest{}, ReqClientOffsets: &TopicGroupRequest{}, ReqTimeSpan: &TopicGroupRequest{},
		ReqGroupsOfTopic: &TopicRequest{}, ReqRunningInfo: &RunningInfoRequest{}, ReqConsumeDirectly: &ConsumeDirectlyRequest{},
		ReqStatistics: &StatisticsRequest{}, ReqPushReply: &PushReplyRequest{}, ReqTopicsOfGroup: &GroupNameRequest{},
		ReqTopicConfig: &TopicRequest{}, ReqGroupConfig: &GroupNameRequest{}, ReqRecall: &RecallRequest{}, ReqBrokerMembers: &BrokerNameRequest{},
		ReqPop: &PopRequest{}, ReqAck: &AckRequest{}, ReqChangeInvisible: &ChangeInvisibleRequest{},
	}[v.cmd.Code]
}

// Decoding and encoding again must keep every recorded field, apart from those listed, and invent only zero values.
func TestRecordedHeadersSurviveTheirTypes(t *testing.T) {
	unused := []string{
		"bname", "ReqT", "lo", "oway", "topicSysFlag", "groupSysFlag", "force", "committed", "liteTopic", PropRegion,
		FieldUniqueKeyQuery, FieldAccessKey, FieldSecurityToken, FieldSignature, "removeOffset", "cleanOffset",
	}
	forVectors(t, func(v *vector) bool { return recordedHeader(v) != nil }, func(t *testing.T, v *vector) {
		header := recordedHeader(v)
		require.NoError(t, DecodeHeader(v.cmd, header))
		want, got := v.Expect.ExtFields, fieldsOf(NewRequest(0, header, nil))
		for _, key := range unused {
			delete(want, key)
			delete(got, key)
		}
		for key, value := range want {
			if _, kept := got[key]; kept || (value != "" && value != "0" && value != "-1") {
				assert.Equal(t, value, got[key], key)
			}
			delete(got, key)
		}
		for key, value := range got {
			assert.Contains(t, []string{"0", "false"}, value, key)
		}
	})
}

func TestRecordedSendsSurviveTheirTypes(t *testing.T) {
	longNames := map[string]string{
		"a": "producerGroup", "b": "topic", "c": "defaultTopic", "d": "defaultTopicQueueNums", "e": "queueId", "f": "sysFlag",
		"g": "bornTimestamp", "h": "flag", "i": "properties", "l": "maxReconsumeTimes", "n": "bname",
	}
	isSend := func(code int32) bool {
		return code == ReqSend || code == ReqSendV2 || code == ReqSendBatch || code == ReqSendReply || code == ReqSendReplyV2
	}
	forVectors(t, func(v *vector) bool { return !v.cmd.IsResponse() && isSend(v.cmd.Code) }, func(t *testing.T, v *vector) {
		var h SendRequest
		var again remoting.Fields
		require.NoError(t, h.Decode(&v.cmd.Fields))
		h.Encode(&again)
		for letter, long := range longNames {
			assert.Equal(t, cmp.Or(v.Expect.ExtFields[letter], v.Expect.ExtFields[long]), again.Get(letter), long)
		}
		assert.Equal(t, v.Expect.Batch != nil, h.Batch)
	})
	forVectors(t, func(v *vector) bool { return isSend(v.Answers) && v.cmd.Code == Success }, func(t *testing.T, v *vector) {
		var h SendResponse
		var again remoting.Fields
		require.NoError(t, h.Decode(&v.cmd.Fields))
		h.Encode(&again)
		for key, value := range again.All() {
			assert.Equal(t, v.Expect.ExtFields[key], value, key)
		}
	})
}

func TestBadHeaderNamesTheField(t *testing.T) {
	cmd := new(remoting.Command)
	require.EqualError(t, DecodeHeader(cmd, &QueueRequest{}), "header field topic is missing")
	cmd.Fields.Add("topic", "T")
	cmd.Fields.Add("queueId", "4294967296")
	want := `header field queueId: "4294967296" is not a number in range`
	require.EqualError(t, DecodeHeader(cmd, &QueueRequest{}), want)
	require.EqualError(t, new(SendRequest).Decode(&cmd.Fields), want)
}

func TestSendsAreCodedWithoutAllocating(t *testing.T) {
	header := SendRequest{Topic: []byte("T"), BornTime: 1798190957205, Properties: []byte("TAGS\x01a\x02")}
	for _, encoding := range []remoting.Encoding{remoting.JSON, remoting.Binary} {
		sent, received := remoting.Command{Encoding: encoding}, remoting.Command{}
		var frame []byte
		var err error
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			sent.Fields.Reset()
			header.Encode(&sent.Fields)
			frame, _ = sent.AppendFrame(frame[:0])
			err = cmp.Or(received.DecodeFrame(frame), new(SendRequest).Decode(&received.Fields))
		}))
		require.NoError(t, err)
	}
}

func TestNumbersAreReadAsStrconvReadsThem(t *testing.T) {
	for _, text := range []string{"0", "007", "+7", "-7", "9", "/", ":", "1 ", "999999999999999999", "9223372036854775807", "9223372036854775808", "18446744073709551617"} {
		var fields remoting.Fields
		fields.Add("b", "topic")
		fields.Add("g", text)
		var h SendRequest
		err := h.Decode(&fields)
		want, wantErr := strconv.ParseInt(text, 10, 64)
		if assert.Equal(t, wantErr != nil, err != nil, text) && err == nil {
			assert.Equal(t, want, h.BornTime)
		}
	}
}
