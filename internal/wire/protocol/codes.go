package protocol

import "fmt"

// Requests to a broker.
const (
	ReqSend                int32 = 10
	ReqPull                int32 = 11
	ReqQueryByKey          int32 = 12
	ReqQueryOffset         int32 = 14
	ReqCommitOffset        int32 = 15
	ReqCreateTopic         int32 = 17
	ReqAllTopicConfigs     int32 = 21
	ReqUpdateBrokerConfig  int32 = 25
	ReqBrokerConfig        int32 = 26
	ReqBrokerRuntime       int32 = 28
	ReqOffsetAtTime        int32 = 29
	ReqMaxOffset           int32 = 30
	ReqMinOffset           int32 = 31
	ReqEarliestStoreTime   int32 = 32
	ReqViewMessage         int32 = 33
	ReqHeartbeat           int32 = 34
	ReqUnregisterClient    int32 = 35
	ReqSendBack            int32 = 36
	ReqEndTransaction      int32 = 37
	ReqGroupMembers        int32 = 38
	ReqLockQueues          int32 = 41
	ReqUnlockQueues        int32 = 42
	ReqCheckFilter         int32 = 46
	ReqCreateGroup         int32 = 200
	ReqAllGroupConfigs     int32 = 201
	ReqTopicOffsets        int32 = 202
	ReqConsumerConnections int32 = 203
	ReqProducerConnections int32 = 204
	ReqDeleteGroup         int32 = 207
	ReqGroupProgress       int32 = 208
	ReqDeleteTopic         int32 = 215
	ReqResetOffsets        int32 = 222
	ReqClientOffsets       int32 = 223
	ReqGroupsOfTopic       int32 = 300
	ReqTimeSpan            int32 = 303
	ReqBrokerSystemTopics  int32 = 305
	ReqSendV2              int32 = 310
	ReqStatistics          int32 = 315
	ReqSendBatch           int32 = 320
	ReqSendReply           int32 = 324
	ReqSendReplyV2         int32 = 325
	ReqAllProducers        int32 = 328
	ReqTopicsOfGroup       int32 = 343
	ReqTopicConfig         int32 = 351
	ReqGroupConfig         int32 = 352
	ReqLitePull            int32 = 361
	ReqRecall              int32 = 370
	ReqQueryAssignment     int32 = 400
	ReqSetRequestMode      int32 = 401
	ReqPop                 int32 = 200050
	ReqAck                 int32 = 200051
	ReqChangeInvisible     int32 = 200053
	ReqBatchAck            int32 = 200151
)

// Requests from a broker to a client. Admins send the last two to a broker, which relays them.
const (
	ReqCheckTransaction   int32 = 39
	ReqMembersChanged     int32 = 40
	ReqResetClientOffsets int32 = 220
	ReqReportOffsets      int32 = 221
	ReqPushReply          int32 = 326
	ReqRunningInfo        int32 = 307
	ReqConsumeDirectly    int32 = 309
)

// Requests to a NameServer.
const (
	ReqPutKV                  int32 = 100
	ReqGetKV                  int32 = 101
	ReqDeleteKV               int32 = 102
	ReqRegisterBroker         int32 = 103
	ReqUnregisterBroker       int32 = 104
	ReqRoute                  int32 = 105
	ReqClusterInfo            int32 = 106
	ReqWipeWritePerm          int32 = 205
	ReqAllTopics              int32 = 206
	ReqDeleteRoute            int32 = 216
	ReqRegisterTopic          int32 = 217
	ReqListKV                 int32 = 219
	ReqClusterTopics          int32 = 224
	ReqSystemTopics           int32 = 304
	ReqUpdateNameServerConfig int32 = 318
	ReqNameServerConfig       int32 = 319
	ReqCreateTopics           int32 = 18
	ReqCreateGroups           int32 = 225
	ReqCleanIndexes           int32 = 306
	ReqCleanTopics            int32 = 316
	ReqAllProgress            int32 = 317
	ReqQueueIndex             int32 = 321
	ReqCleanLog               int32 = 329
	ReqReplicationStatus      int32 = 907
	ReqDataVersion            int32 = 322
	ReqAddWritePerm           int32 = 327
	ReqBrokerMembers          int32 = 901
	ReqBrokerHeartbeat        int32 = 904
)

// Response codes.
const (
	Success               int32 = 0
	SystemError           int32 = 1
	SystemBusy            int32 = 2
	NotSupported          int32 = 3
	FlushDiskTimeout      int32 = 10 // stored
	SlaveNotAvailable     int32 = 11 // stored
	FlushSlaveTimeout     int32 = 12 // stored
	MessageIllegal        int32 = 13
	ServiceNotAvailable   int32 = 14
	NoPermission          int32 = 16
	TopicNotExist         int32 = 17
	PullNotFound          int32 = 19
	PullRetryImmediately  int32 = 20
	PullOffsetMoved       int32 = 21
	QueryNotFound         int32 = 22
	FilterParseFailed     int32 = 23
	SubscriptionNotExist  int32 = 24
	SubscriptionNotLatest int32 = 25
	GroupNotExist         int32 = 26
	FilterDataNotExist    int32 = 27
	FilterDataNotLatest   int32 = 28
	InvalidParameter      int32 = 29
	ConsumerNotOnline     int32 = 206
	RelayTimeout          int32 = 207
	NoMessage             int32 = 208
	PollingFull           int32 = 209
	PollingTimeout        int32 = 210
	FlowControl           int32 = 215
	IllegalOperation      int32 = 604
	NotLeaderForQueue     int32 = 501
	GoAway                int32 = 1500
)

// Release numbers, as commands carry them.
const (
	Version490 int16 = 393
	Version497 int16 = 407
	Version500 int16 = 413
	Version510 int16 = 433 // the lease of an ordered pop can be changed
	Version511 int16 = 435 // a pop may leave its born time 0; a search by time finds the first match
	Version513 int16 = 439 // batch acks; CONTAINS, STARTSWITH and ENDSWITH
	Version530 int16 = 473 // ACL 2.0
	Version532 int16 = 477 // recall
	Version550 int16 = 513

	// Version is what the SDK and the bundled servers declare.
	Version = Version550
)

// VersionName returns a release number as Java spells it, such as "V5_5_0". Releases before 4.9 keep their number.
func VersionName(version int16) string {
	major, steps := 5, int(version-Version500)+1
	if steps < 0 {
		major, steps = 4, int(version-Version490)+1+9*20
	}
	if version < Version490-1 || steps >= 10*20 {
		return fmt.Sprintf("release %d", version)
	}
	name := fmt.Sprintf("V%d_%d_%d", major, steps/20, steps%20/2)
	if steps%2 == 0 {
		name += "_SNAPSHOT"
	}
	return name
}
