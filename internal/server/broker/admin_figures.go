package broker

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/pop"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/stats"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/transaction"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// monitor gathers the broker's figures, for administrators and for metrics.
type monitor struct {
	catalog      *catalog
	role         *role
	store        *store.Store
	stats        *stats.Stats
	progress     *progressService
	clients      *clientRegistry
	parked       *parkingLot
	readers      *readers
	timers       *timer.Schedule
	transactions *transaction.Coordinator
	pops         *pop.Service
	started      time.Time
}

// runtimeFigures gives, under Apache's names, the figures that this broker has. Counts start from 0 at each start.
func (m *monitor) runtimeFigures(context.Context, *listener.Request) (*remoting.Command, error) {
	now, disk, in, out := time.Now(), m.store.Stats(), &m.stats.In, &m.stats.Out
	up, latency := now.Sub(m.started), m.stats.PutLatency.Distribution()
	diskRatio := decimal(ratio(disk.DiskTotal-disk.DiskFree-disk.DiskReserved, disk.DiskTotal-disk.DiskReserved)) // as df has it
	table := map[string]string{
		"brokerVersionDesc": protocol.VersionName(protocol.Version),
		"brokerActive":      strconv.FormatBool(m.role.isLeader()),
		"runtime": fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]",
			up/(24*time.Hour), up/time.Hour%24, up/time.Minute%60, up/time.Second%60),
		"putTps":                   rates(now, &in.Messages),
		"getTransferredTps":        rates(now, &out.Messages),
		"getTransferedTps":         rates(now, &out.Messages), // as 4.9's tools spell it
		"getFoundTps":              rates(now, &out.Requests),
		"getMissTps":               rates(now, &m.stats.EmptyPulls),
		"getTotalTps":              rates(now, &out.Requests, &m.stats.EmptyPulls),
		"putMessageAverageSize":    decimal(ratio(in.Bytes.Total(), in.Messages.Total())),
		"putLatency99":             decimal(latency.Quantile(0.99).Seconds() * 1000),
		"putLatency999":            decimal(latency.Quantile(0.999).Seconds() * 1000),
		"putMessageDistributeTime": distribution(latency),
		"remainHowManyDataToFlush": fmt.Sprint(max(disk.LogEnd-disk.Synced, 0), " B"),
		"commitLogDiskRatio":       diskRatio,
		"consumeQueueDiskRatio":    diskRatio,
		"commitLogDirCapacity":     fmt.Sprintf("Total : %.1f GiB, Free : %.1f GiB.", ratio(disk.DiskTotal, 1<<30), ratio(disk.DiskFree, 1<<30)),
	}
	if disk.Refusal != nil {
		table["sendsRefusedBecause"] = disk.Refusal.Error()
	}
	m.addReplicaFigures(table)
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	yesterday := today.AddDate(0, 0, -1)
	for name, value := range map[string]int64{
		"brokerVersion":               int64(protocol.Version),
		"bootTimestamp":               m.started.UnixMilli(),
		"msgPutTotalYesterdayMorning": in.Messages.TotalAt(yesterday),
		"msgPutTotalTodayMorning":     in.Messages.TotalAt(today),
		"msgPutTotalTodayNow":         in.Messages.Total(),
		"msgGetTotalYesterdayMorning": out.Messages.TotalAt(yesterday),
		"msgGetTotalTodayMorning":     out.Messages.TotalAt(today),
		"msgGetTotalTodayNow":         out.Messages.Total(),
		"putMessageTimesTotal":        in.Messages.Total(),
		"putMessageSizeTotal":         in.Bytes.Total(),
		"putMessageFailedTimes":       m.stats.FailedSends.Total(),
		"commitLogMinOffset":          disk.LogStart,
		"commitLogMaxOffset":          disk.Committed,
		"earliestMessageTimeStamp":    disk.OldestTime,
		"pullThreadPoolQueueSize":     int64(m.readers.queued()),
		"pullThreadPoolQueueCapacity": maxQueuedReads,
		"putMessageEntireTimeMax":     latency.Max.Milliseconds(),
		"getMessageEntireTimeMax":     m.readers.slowest.Load().Milliseconds(),
		"timerCongestNum":             int64(m.timers.Len()),
		"openTransactions":            int64(m.transactions.Len()),
		"unacknowledgedPops":          int64(m.pops.Len()),
		"parkedRequests":              int64(m.parked.Len()),
		// Sends are written as they are read and indexed as they commit, and queries run or are refused at once. So these do not exist.
		"sendThreadPoolQueueCapacity":           0,
		"queryThreadPoolQueueSize":              0,
		"queryThreadPoolQueueCapacity":          0,
		"queryThreadPoolQueueHeadWaitTimeMills": 0,
		"dispatchMaxBuffer":                     0,
		"remainTransientStoreBufferNumbs":       0,
		"startAcceptSendRequestTimeStamp":       0,
		"sendThreadPoolQueueSize":               0,
		"sendThreadPoolQueueHeadWaitTimeMills":  0,
		"pageCacheLockTimeMills":                0,
		"dispatchBehindBytes":                   0,
		"pullThreadPoolQueueHeadWaitTimeMills":  m.readers.longestWait(now).Milliseconds(),
	} {
		table[name] = strconv.FormatInt(value, 10)
	}
	return bodyResponse(protocol.KVTable{Table: table}), nil
}

// distribution counts events in Apache's steps. Its first takes what rounds down to 0 ms.
func distribution(d stats.Distribution) string {
	const ms, s = time.Millisecond, time.Second
	bounds := []time.Duration{ms, 10 * ms, 50 * ms, 100 * ms, 200 * ms, 500 * ms, s, 2 * s, 3 * s, 4 * s, 5 * s, 10 * s}
	var words []string
	var counted uint64
	for i, name := range strings.Fields("<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~") {
		upTo := d.Count
		if i < len(bounds) {
			upTo = d.Buckets[slices.IndexFunc(d.Buckets, func(b stats.Bucket) bool { return b.UpTo == bounds[i] })].Count
		}
		words, counted = append(words, fmt.Sprintf("[%s]:%d", name, min(upTo-counted, math.MaxInt32))), upTo
	}
	return strings.Join(words, " ")
}

// rates gives the counters' joint rate over 10 s, 1 min and 10 min.
func rates(now time.Time, counters ...*stats.Counter) string {
	var words []string
	for _, window := range []time.Duration{stats.RateWindow, time.Minute, 10 * time.Minute} {
		var rate float64
		for _, c := range counters {
			rate += c.Rate(now, window)
		}
		words = append(words, decimal(rate))
	}
	return strings.Join(words, " ")
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', 4, 64) }

func ratio(part, whole int64) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func (m *monitor) statistics(_ context.Context, h *protocol.StatisticsRequest) (*remoting.Command, error) {
	amount, requests := m.findCounters(h.Name, h.Key)
	if amount == nil {
		return nil, refuse(protocol.SystemError, "there are no statistics %.40q for %.400q", h.Name, h.Key)
	}
	now := time.Now()
	over := func(window time.Duration) protocol.StatisticsWindow {
		sum := amount.Sum(now, window)
		return protocol.StatisticsWindow{Sum: sum, TPS: float64(sum) / window.Seconds(), Average: ratio(sum, requests.Sum(now, window))}
	}
	return bodyResponse(protocol.Statistics{Minute: over(time.Minute), Hour: over(time.Hour), Day: over(24 * time.Hour)}), nil
}

// findCounters returns what one of Apache's statistics counts, and the requests that it is averaged over, or nil.
func (m *monitor) findCounters(name, key string) (amount, requests *stats.Counter) {
	var flow *stats.Flow
	topic, group, _ := strings.Cut(key, "@")
	read := m.stats.FindConsumption(group, topic)
	switch {
	case name == "TOPIC_PUT_NUMS" || name == "TOPIC_PUT_SIZE":
		flow = m.stats.FindTopic(key)
	case name == "BROKER_PUT_NUMS":
		flow = &m.stats.In
	case name == "BROKER_GET_NUMS":
		flow = &m.stats.Out
	case read != nil && (name == "GROUP_GET_NUMS" || name == "GROUP_GET_SIZE"):
		flow = &read.Flow
	case read != nil && name == "SNDBCK_PUT_NUMS":
		return &read.Retries, &read.Retries
	}
	switch {
	case flow == nil:
		return nil, nil
	case strings.HasSuffix(name, "_SIZE"):
		return &flow.Bytes, &flow.Requests
	}
	return &flow.Messages, &flow.Requests
}

func (m *monitor) addReplicaFigures(table map[string]string) {
	status, replicated := m.role.replication()
	if !replicated {
		return
	}
	role := "follower"
	switch {
	case status.Failure != nil:
		role, table["replicaFailure"] = "failed", status.Failure.Error()
	case m.role.isLeader():
		role = "leader"
	case !m.role.member.Load() || !m.store.Whole():
		role = "joining"
	}
	table[protocol.FigureReplicaRole], table[protocol.FigureReplicaTerm] = role, strconv.FormatUint(status.Term, 10)
	table["replicaLeader"] = status.Leader
	for id, lag := range status.Lag {
		name := protocol.FigureReplicaLag
		if id != m.role.replica.ID() {
			name = protocol.FigureLagOf(int(id))
		}
		table[name] = strconv.FormatInt(lag, 10)
	}
}

// replicationStatus names replicas by their ids. One is in sync while it lacks nothing.
func (m *monitor) replicationStatus(context.Context, *listener.Request) (*remoting.Command, error) {
	end := m.store.End()
	body := protocol.ReplicationStatus{Master: m.role.isLeader(), LogEnd: end, Replicas: []protocol.ReplicaStatus{}}
	status, _ := m.role.replication()
	body.Following.Master, body.Following.LogEnd = status.Leader, end
	for _, id := range slices.Sorted(maps.Keys(status.Lag)) {
		if lag := status.Lag[id]; id != m.role.replica.ID() {
			body.Replicas = append(body.Replicas, protocol.ReplicaStatus{Name: fmt.Sprint("replica-", id), LogEnd: end - lag, Lag: lag, InSync: lag == 0})
			if lag == 0 {
				body.InSync++
			}
		}
	}
	return bodyResponse(body), nil
}
