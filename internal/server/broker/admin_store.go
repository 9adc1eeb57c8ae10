package broker

import (
	"context"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// storeAdmin shows the store's index and has its retention run.
type storeAdmin struct {
	catalog *catalog
	store   *store.Store
	clients *clientRegistry
}

// cleanNow serves all of Apache's requests to clean up. One run of retention drops the expired log
// with its index, and a deleted topic leaves nothing else behind.
func (a *storeAdmin) cleanNow(context.Context, *listener.Request) (*remoting.Command, error) {
	return success(), a.store.Retain()
}

func (a *storeAdmin) queueIndex(_ context.Context, h *protocol.QueueIndexRequest) (*remoting.Command, error) {
	topic, err := a.catalog.existingTopic(h.Topic)
	if err == nil {
		err = checkQueue(topic, h.QueueID, queueCount(topic))
	}
	if err != nil {
		return nil, err
	}
	body := protocol.QueueIndex{Subscription: a.clients.Subscription(nil, h.Group, h.Topic)}
	request := store.ReadRequest{Queue: store.QueueID{Topic: h.Topic, ID: h.QueueID}, Offset: h.Offset, Visit: func(_, handle int64, record []byte) {
		body.Entries = append(body.Entries, protocol.QueueIndexEntry{LogOffset: handle, Size: len(record), TagHash: protocol.JavaHash(tagOf(record))})
	}}
	for want := min(int(h.Count), maxQueryResults); ; {
		had := len(body.Entries)
		request.MaxMessages = max(want-had, 1)
		read, err := a.store.Read(nil, request)
		if err != nil {
			return nil, err
		}
		if body.MinOffset, body.MaxOffset, request.Offset = read.Min, read.Max, read.Next; read.Count == 0 || len(body.Entries) >= want {
			return bodyResponse(body), nil
		}
	}
}

// tagOf returns nothing for a record that cannot be decoded.
func tagOf(encoded []byte) []byte {
	var record protocol.Record
	if _, err := record.Decode(encoded); err != nil {
		return nil
	}
	return protocol.Property(record.Properties, protocol.PropTag)
}
