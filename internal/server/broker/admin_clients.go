package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// clientAdmin lists the connected clients, and relays an administrator's requests to them.
type clientAdmin struct {
	catalog *catalog
	store   *store.Store
	clients *clientRegistry
}

// relayTimeout bounds the wait for a client's answer.
const relayTimeout = 10 * time.Second

func notOnline(group string) error {
	return refuse(protocol.ConsumerNotOnline, "the consumer group %q is not online", group)
}

func connections(members []*member) []protocol.Connection {
	var list []protocol.Connection
	for _, m := range members {
		list = append(list, protocol.Connection{
			ClientID: m.ClientID, Addr: hostText(m.Conn.RemoteAddr()), Language: m.Language.String(), Version: int32(m.Version),
		})
	}
	return list
}

func (a *clientAdmin) consumerConnections(_ context.Context, h *protocol.GroupRequest) (*remoting.Command, error) {
	members := a.clients.Consumers(h.Group)
	if len(members) == 0 {
		return nil, notOnline(h.Group)
	}
	latest := slices.MaxFunc(members, func(x, y *member) int { return x.LastSeen.Compare(y.LastSeen) }).Consumer
	return bodyResponse(protocol.Connections{
		Connections: connections(members), Subscriptions: a.clients.Subscriptions(h.Group),
		ConsumeType: latest.ConsumeType, Model: latest.Model, From: latest.From,
	}), nil
}

func (a *clientAdmin) producerConnections(_ context.Context, h *protocol.ProducerGroupRequest) (*remoting.Command, error) {
	members := a.clients.Producers(h.Group)
	if len(members) == 0 {
		return nil, refuse(protocol.SystemError, "the producer group[%s] not exist", h.Group) // Apache's words: no code says it
	}
	return bodyResponse(protocol.Connections{Connections: connections(members)}), nil
}

func (a *clientAdmin) allProducers(context.Context, *listener.Request) (*remoting.Command, error) {
	body := protocol.AllProducers{Groups: make(map[string][]protocol.ProducerInfo)}
	for _, group := range a.clients.ProducerGroups() {
		for _, m := range a.clients.Producers(group) {
			body.Groups[group] = append(body.Groups[group], protocol.ProducerInfo{
				ClientID: m.ClientID, Addr: "/" + hostText(m.Conn.RemoteAddr()), Language: m.Language.String(),
				Version: int32(m.Version), LastTime: m.LastSeen.UnixMilli(),
			})
		}
	}
	return bodyResponse(body), nil
}

// ask sends a client a request and returns its response, whatever the code.
func ask(ctx context.Context, client *member, request *remoting.Command) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	response, err := client.Conn.Call(ctx, request)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, refuse(protocol.RelayTimeout, "the client %q did not answer within %v", client.ClientID, relayTimeout)
	}
	return response, err
}

// relay asks the latest connection with a client id that check accepts. Any account can take any client id.
func (a *clientAdmin) relay(ctx context.Context, group, clientID string, check func(acl.Caller) error, request *remoting.Command) (*remoting.Command, error) {
	err := refuse(protocol.SystemError, "the consumer %q of the group %q is not online", clientID, group)
	for _, m := range a.clients.Consumers(group) {
		if m.ClientID != clientID {
			continue
		}
		if err = check(m.Caller); err == nil {
			return ask(ctx, m, request)
		}
	}
	return nil, err
}

func (a *clientAdmin) runningInfo(ctx context.Context, h *protocol.RunningInfoRequest) (*remoting.Command, error) {
	return a.relay(ctx, h.Group, h.ClientID, func(acl.Caller) error { return nil }, protocol.NewRequest(protocol.ReqRunningInfo, h, nil))
}

func (a *clientAdmin) consumeDirectly(ctx context.Context, h *protocol.ConsumeDirectlyRequest) (*remoting.Command, error) {
	_, logOffset, err := protocol.ParseOffsetID(h.OffsetID)
	if err != nil {
		return nil, invalid(err)
	}
	m, err := lookup(a.store, logOffset)
	if err != nil {
		return nil, err
	}
	h.BrokerName = a.catalog.config().BrokerName
	mayRead := func(consumer acl.Caller) error {
		if topic := string(m.Topic); protocol.IsDeadLetterTopic(topic) && !consumer.Lists(topic) {
			return a.catalog.checkCopy(consumer, &m.Record) // A group need not read its dead letters to be given one again.
		}
		return a.catalog.checkRead(consumer, &m.Record)
	}
	return a.relay(ctx, h.Group, h.ClientID, mayRead, protocol.NewRequest(protocol.ReqConsumeDirectly, h, m.encoded))
}

// clientOffsets asks every member, or the one named, for the offsets in its memory. It fails if any does not answer,
// since the reply has no way to say who is missing.
func (a *clientAdmin) clientOffsets(ctx context.Context, h *protocol.TopicGroupRequest) (*remoting.Command, error) {
	members := slices.DeleteFunc(a.clients.Consumers(h.Group), func(m *member) bool { return h.ClientID != "" && m.ClientID != h.ClientID })
	if len(members) == 0 {
		return nil, refuse(protocol.SystemError, "no such consumer of the group %q is online", h.Group)
	}
	request := protocol.NewRequest(protocol.ReqReportOffsets, &protocol.TopicGroupRequest{Topic: h.Topic, Group: h.Group}, nil)
	reports, failures := syncx.Map(len(members), members, func(m *member) (report protocol.ReportedOffsets, err error) {
		err = askOffsets(ctx, m, request, &report)
		return report, err
	})
	body := protocol.ClientOffsets{Clients: make(map[string]protocol.QueueMap[int64])}
	for i, m := range members {
		body.Clients[m.ClientID] = reports[i].Offsets
	}
	return bodyResponse(body), errors.Join(failures...)
}

func askOffsets(ctx context.Context, m *member, request *remoting.Command, report *protocol.ReportedOffsets) error {
	response, err := ask(ctx, m, request)
	if err != nil {
		return err
	}
	if err := protocol.ResponseErr(response, m.ClientID); err != nil || len(response.Body) == 0 {
		return err
	}
	if err := protocol.DecodeBody(response.Body, report); err != nil {
		return fmt.Errorf("the offsets of %q: %w", m.ClientID, err)
	}
	return nil
}
