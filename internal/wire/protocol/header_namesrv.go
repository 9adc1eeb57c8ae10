package protocol

// RouteRequest is the header of ReqRoute.
type RouteRequest struct {
	Topic      string
	StrictJSON bool
}

func (h *RouteRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.flag("acceptStandardJsonOnly", &h.StrictJSON)
}

// ClusterRequest is the header of ReqClusterTopics.
type ClusterRequest struct {
	Cluster string
}

func (h *ClusterRequest) bind(b *binder) {
	b.text("cluster", &h.Cluster, required)
}

// DeleteRouteRequest is the header of ReqDeleteRoute.
type DeleteRouteRequest struct {
	Topic   string
	Cluster string
}

func (h *DeleteRouteRequest) bind(b *binder) {
	b.text("topic", &h.Topic, required)
	b.text("clusterName", &h.Cluster, optional)
}

// BrokerNameRequest is the header of ReqWipeWritePerm, ReqAddWritePerm and ReqBrokerMembers.
type BrokerNameRequest struct {
	BrokerName string
	Cluster    string
}

func (h *BrokerNameRequest) bind(b *binder) {
	b.text("brokerName", &h.BrokerName, required)
	b.text("clusterName", &h.Cluster, optional)
}

// WipeWritePermResponse answers ReqWipeWritePerm.
type WipeWritePermResponse struct {
	Topics int32
}

func (h *WipeWritePermResponse) bind(b *binder) {
	number(b, "wipeTopicCount", &h.Topics, required)
}

// AddWritePermResponse answers ReqAddWritePerm.
type AddWritePermResponse struct {
	Topics int32
}

func (h *AddWritePermResponse) bind(b *binder) {
	number(b, "addTopicCount", &h.Topics, required)
}

// KVRequest is the header of ReqPutKV, ReqGetKV, ReqDeleteKV and ReqListKV.
type KVRequest struct {
	Namespace string
	Key       string
	Value     string
}

func (h *KVRequest) bind(b *binder) {
	b.text("namespace", &h.Namespace, required)
	b.text("key", &h.Key, optional)
	b.text("value", &h.Value, optional)
}

// KVResponse answers ReqGetKV.
type KVResponse struct {
	Value string
}

func (h *KVResponse) bind(b *binder) {
	b.text("value", &h.Value, optional)
}

// BrokerIdentity is the header of ReqUnregisterBroker, ReqDataVersion and ReqBrokerHeartbeat.
type BrokerIdentity struct {
	Cluster    string
	BrokerName string
	Addr       string
	BrokerID   int64
}

func (h *BrokerIdentity) bind(b *binder) {
	b.text("clusterName", &h.Cluster, required)
	b.text("brokerName", &h.BrokerName, required)
	b.text("brokerAddr", &h.Addr, required)
	number(b, "brokerId", &h.BrokerID, optional)
}

// RegisterBrokerRequest is the header of ReqRegisterBroker.
type RegisterBrokerRequest struct {
	Cluster       string
	BrokerName    string
	Addr          string
	BrokerID      int64
	HAAddr        string
	Compressed    bool
	BodyCRC       int32 // 0 skips the check
	TimeoutMillis int64
	ActingMaster  bool
	// WholeTable is our own addition: the broker has no topics but those listed. Apache's NameServers ignore it.
	WholeTable bool
}

func (h *RegisterBrokerRequest) bind(b *binder) {
	b.text("clusterName", &h.Cluster, required)
	b.text("brokerName", &h.BrokerName, required)
	b.text("brokerAddr", &h.Addr, required)
	number(b, "brokerId", &h.BrokerID, required)
	b.text("haServerAddr", &h.HAAddr, optional)
	b.flag("compressed", &h.Compressed)
	number(b, "bodyCrc32", &h.BodyCRC, optional)
	numberOr(b, "heartbeatTimeoutMillis", &h.TimeoutMillis, 0)
	b.flag("enableActingMaster", &h.ActingMaster)
	if b.out == nil || h.WholeTable {
		b.flag("wholeTable", &h.WholeTable)
	}
}

// RegisterBrokerResponse answers ReqRegisterBroker. Only a slave gets the addresses.
type RegisterBrokerResponse struct {
	HAAddr     string
	MasterAddr string
}

func (h *RegisterBrokerResponse) bind(b *binder) {
	b.text("haServerAddr", &h.HAAddr, optional)
	b.text("masterAddr", &h.MasterAddr, optional)
}

// DataVersionResponse answers ReqDataVersion.
type DataVersionResponse struct {
	Changed bool
}

func (h *DataVersionResponse) bind(b *binder) {
	b.flag("changed", &h.Changed)
}
