package protocol

import "strings"

// Route answers ReqRoute, and is the body of ReqRegisterTopic.
type Route struct {
	Brokers []BrokerData `json:"brokerDatas"`
	Queues  []QueueData  `json:"queueDatas"`
	// OrderConfig is "broker:queueCount;...". When set, it replaces Queues for producers.
	OrderConfig string `json:"orderTopicConf,omitempty"`
	// StaticMappings has an entry, by broker name, for each broker of a static topic.
	StaticMappings map[string]StaticMapping `json:"topicQueueMappingByBroker,omitempty"`
	FilterServers  map[string][]string      `json:"filterServerTable"`
}

// BrokerData is one replica group.
type BrokerData struct {
	Cluster      string           `json:"cluster"`
	BrokerName   string           `json:"brokerName"`
	Addrs        map[int64]string `json:"brokerAddrs"` // by broker id
	ActingMaster bool             `json:"enableActingMaster"`
}

// QueueData is a topic's queues on one replica group.
type QueueData struct {
	BrokerName  string `json:"brokerName"`
	Perm        int32  `json:"perm"`
	ReadQueues  int32  `json:"readQueueNums"`
	WriteQueues int32  `json:"writeQueueNums"`
	SysFlag     int32  `json:"topicSysFlag"`
}

// ClusterInfo answers ReqClusterInfo.
type ClusterInfo struct {
	Brokers  map[string]BrokerData `json:"brokerAddrTable"`  // by broker name
	Clusters map[string][]string   `json:"clusterAddrTable"` // the broker names of each cluster
}

// BrokerMembers answers ReqBrokerMembers.
type BrokerMembers struct {
	Group BrokerData `json:"brokerMemberGroup"`
}

// TopicList answers every request that lists topic names.
type TopicList struct {
	Topics     []string `json:"topicList"`
	BrokerAddr string   `json:"brokerAddr,omitempty"`
}

// KVTable answers ReqListKV and ReqBrokerRuntime.
type KVTable struct {
	Table map[string]string `json:"table"`
}

// StaticMapping says which of a static topic's logical queues a broker serves.
type StaticMapping struct {
	BrokerName  string          `json:"bname"`
	Scope       string          `json:"scope"`
	Epoch       int64           `json:"epoch"`
	TotalQueues int32           `json:"totalQueues"`
	Queues      map[int32]int32 `json:"currIdMap"` // the broker's own id of each
}

const staticBrokerPrefix = "__syslo__"

// StaticBrokerName is the broker name of a static topic's logical queues.
func StaticBrokerName(scope string) string {
	if scope == "__global__" {
		scope = "global__"
	}
	return staticBrokerPrefix + scope
}

func IsStaticBrokerName(name string) bool { return strings.HasPrefix(name, staticBrokerPrefix) }
