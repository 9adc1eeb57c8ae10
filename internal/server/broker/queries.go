package broker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/timer"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// queryService finds messages and offsets in the store.
type queryService struct {
	catalog *catalog
	store   *store.Store
	timers  *timer.Schedule
}

// maxQueryResults bounds the messages that one search by key returns. The store bounds their bytes.
const maxQueryResults = 1024

func (qs *queryService) queryByKey(ctx context.Context, caller acl.Caller, h *protocol.QueryByKeyRequest) (*remoting.Command, error) {
	if !slices.Contains([]string{"", "K", "U", "T"}, h.IndexType) {
		return nil, refuse(protocol.NotSupported, "a search by index type %.10q is not supported: search by key, unique key or tag", h.IndexType)
	}
	query := store.KeyQuery{
		Topic: h.Topic, Key: h.Key, Unique: h.UniqueKey || h.IndexType == "U",
		Begin: h.BeginTime, End: h.EndTime, MaxMessages: min(max(int(h.MaxMessages), 0), maxQueryResults),
	}
	if h.UniqueKey {
		query.MaxMessages = 0 // as on Apache, the broker's default
	}
	search := qs.queryQueued
	if h.IndexType == "T" {
		search = qs.queryByTag
	} else if h.Topic == protocol.TimerTopic {
		if !caller.Unrestricted() {
			return nil, refuse(protocol.NoPermission, "access denied to %q: only an admin may read messages that are not yet due", caller.AccessKey())
		}
		search = qs.queryWaiting
	}
	records, err := search(ctx, query)
	if err != nil {
		return nil, err
	}
	if allow := qs.catalog.copyGuard(caller); holdsCopies(h.Topic) && allow != nil {
		records = slices.DeleteFunc(records, func(record []byte) bool { return allow(record) != nil })
	}
	figures := qs.store.Stats()
	header := &protocol.QueryByKeyResponse{IndexTime: figures.NewestTime, IndexLogOffset: figures.Committed}
	response := protocol.NewResponse(protocol.Success, header, slices.Concat(records...))
	if len(records) == 0 {
		response.Code, response.Remark = protocol.QueryNotFound, "no message has that key in that time range"
	}
	return response, nil
}

// queryQueued spares the store a search of the log for a topic that has no message.
func (qs *queryService) queryQueued(ctx context.Context, q store.KeyQuery) ([][]byte, error) {
	if q.Topic == "" || len(qs.store.Queues(q.Topic)) == 0 {
		return nil, nil
	}
	return qs.store.Query(ctx, q)
}

// queryWaiting finds the delayed messages of every topic, which Apache's brokers list under their timer topic.
func (qs *queryService) queryWaiting(ctx context.Context, q store.KeyQuery) ([][]byte, error) {
	if qs.timers.Len() == 0 {
		return nil, nil
	}
	q.Topic = ""
	parked, err := qs.store.Query(ctx, q)
	return qs.timers.StillWaiting(parked), err
}

// queryByTag goes through each queue's index, oldest first, and so reads only messages whose tag has the same hash.
func (qs *queryService) queryByTag(ctx context.Context, q store.KeyQuery) (found [][]byte, err error) {
	const maxBytes = 8 << 20
	most, size := cmp.Or(q.MaxMessages, 64), 0
	for _, queue := range qs.store.Queues(q.Topic) {
		end, endErr := qs.store.OffsetAt(queue, min(cmp.Or(q.End, math.MaxInt64), math.MaxInt64-1)+1)
		request := store.ReadRequest{
			Queue: queue, TagHashes: []int32{protocol.JavaHash(q.Key)},
			Match: func(record []byte) bool { return string(tagOf(record)) == q.Key },
			Visit: func(offset, _ int64, record []byte) {
				if size += len(record); offset < end && len(found) < most && (size <= maxBytes || len(found) == 0) {
					found = append(found, slices.Clone(record))
				}
			},
		}
		request.Offset, err = qs.store.OffsetAt(queue, q.Begin)
		for err = cmp.Or(err, endErr); err == nil && request.Offset < end && len(found) < most && size <= maxBytes; err = cmp.Or(err, ctx.Err()) {
			var read store.ReadResult
			read, err = qs.store.Read(nil, request)
			request.Offset, end = read.Next, min(end, read.Max)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (qs *queryService) viewMessage(ctx context.Context, caller acl.Caller, h *protocol.ViewMessageRequest) (*remoting.Command, error) {
	m, err := lookup(qs.store, h.LogOffset)
	if err == nil {
		err = qs.catalog.checkRead(caller, &m.Record)
	}
	if err == nil && m.parked && !caller.Unrestricted() {
		err = qs.checkDelivered(ctx, &m.Record)
	}
	return protocol.NewResponse(protocol.Success, nil, m.encoded), err
}

// checkDelivered looks for the copy of a parked message that a commit or a timer has put in its queue.
func (qs *queryService) checkDelivered(ctx context.Context, parked *protocol.Record) error {
	candidates, err := qs.store.Query(ctx, store.KeyQuery{
		Topic: string(parked.Topic), Key: string(protocol.Property(parked.Properties, protocol.PropUniqueKey)), Unique: true, Begin: parked.StoreTime,
	})
	for _, encoded := range candidates {
		var queued protocol.Record
		if _, err := queued.Decode(encoded); err == nil && bytes.Equal(queued.Body, parked.Body) &&
			(queued.PreparedOffset == parked.LogOffset || bytes.Equal(queued.Properties, parked.Properties)) {
			return nil
		}
	}
	return cmp.Or(err, undelivered(parked.LogOffset))
}

func undelivered(logOffset int64) error {
	return refuse(protocol.NoPermission, "the message at commit log offset %d has not been delivered: it is uncommitted, recalled or not yet due", logOffset)
}

func offsetResponse(offset int64) *remoting.Command {
	return headerResponse(&protocol.OffsetResponse{Offset: offset})
}

func (qs *queryService) minOffset(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	return offsetResponse(qs.store.Bounds(store.QueueID{Topic: h.Topic, ID: h.QueueID}).Min), nil
}

func (qs *queryService) maxOffset(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	return offsetResponse(qs.store.Bounds(store.QueueID{Topic: h.Topic, ID: h.QueueID}).Max), nil
}

// offsetAtTime gives the first message at or after the time or, for the upper boundary, the last at or before it.
func (qs *queryService) offsetAtTime(_ context.Context, h *protocol.OffsetAtTimeRequest) (*remoting.Command, error) {
	q := store.QueueID{Topic: h.Topic, ID: h.QueueID}
	if !strings.EqualFold(h.Boundary, "UPPER") {
		offset, err := qs.store.OffsetAt(q, h.Time)
		return offsetResponse(offset), err
	}
	after, err := qs.store.OffsetAt(q, min(h.Time, math.MaxInt64-1)+1)
	return offsetResponse(max(after-1, qs.store.Bounds(q).Min)), err
}

func (qs *queryService) earliestStoreTime(_ context.Context, h *protocol.QueueRequest) (*remoting.Command, error) {
	q := store.QueueID{Topic: h.Topic, ID: h.QueueID}
	stored, err := storeTime(qs.store, q, qs.store.Bounds(q).Min, -1)
	return headerResponse(&protocol.TimeResponse{Time: stored}), err
}

// storeTime returns when a message was stored, or absent if there is none at that offset.
func storeTime(messages *store.Store, q store.QueueID, offset, absent int64) (int64, error) {
	stored, err := messages.TimeAt(q, offset)
	if errors.Is(err, store.ErrNotFound) {
		return absent, nil
	}
	return stored, err
}

// foundMessage is a message, decoded and as stored.
type foundMessage struct {
	protocol.Record
	encoded []byte
	// parked is set for a half or delayed message as it was sent, whatever became of it.
	parked bool
}

// lookup reads the message that a client names by its commit log offset.
func lookup(messages *store.Store, logOffset int64) (m foundMessage, err error) {
	m.encoded, m.parked, err = messages.Find(logOffset)
	if errors.Is(err, store.ErrNotFound) {
		return m, refuse(protocol.SystemError, "no message is at commit log offset %d: it has expired, or is another broker's", logOffset)
	}
	if err == nil {
		_, err = m.Decode(m.encoded)
	}
	return m, err
}
