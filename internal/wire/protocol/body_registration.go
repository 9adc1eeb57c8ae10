package protocol

import (
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"
)

// SingleTag is the topic filter type of every ordinary topic.
const SingleTag = "SINGLE_TAG"

// maxInflatedRegistration bounds what a compressed registration may grow to.
const maxInflatedRegistration = 32 << 20

// DataVersion tells whether a broker's tables changed. It is the body of ReqDataVersion and of its response.
type DataVersion struct {
	Counter      int64 `json:"counter"` // rocketmq-client-go reads it as an int32
	StateVersion int64 `json:"stateVersion"`
	Time         int64 `json:"timestamp"`
}

// TopicConfig answers ReqTopicConfig.
type TopicConfig struct {
	Name        string            `json:"topicName"`
	ReadQueues  int32             `json:"readQueueNums"`
	WriteQueues int32             `json:"writeQueueNums"`
	Perm        int32             `json:"perm"`
	FilterType  string            `json:"topicFilterType"`
	SysFlag     int32             `json:"topicSysFlag"`
	Order       bool              `json:"order"`
	Attributes  map[string]string `json:"attributes"`
}

// TopicTable answers ReqAllTopicConfigs.
type TopicTable struct {
	Version DataVersion            `json:"dataVersion"`
	Topics  map[string]TopicConfig `json:"topicConfigTable"`
}

// Registration is the body of ReqRegisterBroker.
type Registration struct {
	FilterServers []string   `json:"filterServerList"`
	Table         TopicTable `json:"topicConfigSerializeWrapper"`
}

// DecodeRegistration reads either form. The compressed one is a zlib stream of the data version, a count and that many
// lines of "name read write perm filterType", each text with its length in front. What follows them is not needed.
func DecodeRegistration(body []byte, compressed bool) (Registration, error) {
	var r Registration
	if !compressed {
		return r, DecodeBody(body, &r)
	}
	inflated, err := inflateRegistration(body)
	if err != nil {
		return r, fmt.Errorf("compressed registration: %w", err)
	}
	in := cursor{data: inflated}
	if err := DecodeBody(in.bytes(int(in.int32())), &r.Table.Version); err != nil {
		return r, err
	}
	r.Table.Topics = make(map[string]TopicConfig)
	for range in.int32() {
		var t TopicConfig
		line := string(in.bytes(int(in.int32())))
		if _, err := fmt.Fscan(strings.NewReader(line), &t.Name, &t.ReadQueues, &t.WriteQueues, &t.Perm, &t.FilterType); err != nil {
			return r, fmt.Errorf("compressed registration: topic %.80q: %w", line, err)
		}
		r.Table.Topics[t.Name] = t
	}
	return r, nil
}

func inflateRegistration(body []byte) ([]byte, error) {
	stream, err := zlib.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	inflated, err := io.ReadAll(io.LimitReader(stream, maxInflatedRegistration+1))
	if len(inflated) > maxInflatedRegistration {
		return nil, errors.New("it inflates to over 32 MiB")
	}
	return inflated, err
}
