package broker

import (
	"context"
	"slices"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// maxQueryResults bounds the messages that one search by key returns. The store bounds their bytes.
const maxQueryResults = 1024

func (b *Broker) queryByKey(ctx context.Context, h *protocol.QueryByKeyRequest) (*remoting.Command, error) {
	if !slices.Contains([]string{"", "K", "U"}, h.IndexType) {
		return nil, refuse(protocol.NotSupported, "a search by index type %.10q is not supported: search by key or unique key", h.IndexType)
	}
	query := store.KeyQuery{
		Topic: h.Topic, Key: h.Key, Unique: h.UniqueKey || h.IndexType == "U",
		Begin: h.BeginTime, End: h.EndTime, MaxMessages: min(max(int(h.MaxMessages), 0), maxQueryResults),
	}
	if h.UniqueKey {
		query.MaxMessages = 0 // as on Apache, the broker's default
	}
	records, err := b.store.Query(ctx, query)
	if err != nil {
		return nil, err
	}
	figures := b.store.Stats()
	header := &protocol.QueryByKeyResponse{IndexTime: figures.NewestTime, IndexLogOffset: figures.Committed}
	response := protocol.NewResponse(protocol.Success, header, slices.Concat(records...))
	if len(records) == 0 {
		response.Code, response.Remark = protocol.QueryNotFound, "no message has that key in that time range"
	}
	return response, nil
}

func (b *Broker) viewMessage(_ context.Context, h *protocol.ViewMessageRequest) (*remoting.Command, error) {
	_, record, err := b.lookup(h.LogOffset)
	return protocol.NewResponse(protocol.Success, nil, record), err
}
