package namesrv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/javaprops"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// session answers one connection. Registrations are handled in place, so that they apply in the order sent.
type session struct {
	*NameServer
	conn       *listener.Conn
	registered bool
}

type command = remoting.Command

func (s *session) EndBatch() {}

func (s *session) Closed() {
	if s.registered {
		s.routes.drop("its connection closed", func(m *member) bool { return m.conn == s.conn })
	}
}

func (s *session) Handle(req *listener.Request) {
	if req.Code == protocol.ReqPutKV || req.Code == protocol.ReqDeleteKV { // these wait for the disk
		req.Go(func(_ context.Context, req *listener.Request) { req.Reply(serve(&req.Command, s.changeKV)) })
		return
	}
	req.Reply(s.answer(&req.Command))
}

func (s *session) answer(req *command) *command {
	switch req.Code {
	case protocol.ReqRoute:
		return serve(req, s.route)
	case protocol.ReqClusterInfo:
		return withBody(s.routes.clusterInfo())
	case protocol.ReqAllTopics:
		return withBody(s.routes.topics(""))
	case protocol.ReqClusterTopics:
		return serve(req, func(_ *command, h *protocol.ClusterRequest) *command { return withBody(s.routes.topics(h.Cluster)) })
	case protocol.ReqSystemTopics:
		return withBody(s.routes.systemTopics())
	case protocol.ReqDeleteRoute:
		return serve(req, s.deleteRoute)
	case protocol.ReqWipeWritePerm, protocol.ReqAddWritePerm:
		return serve(req, s.setWritable)
	case protocol.ReqGetKV, protocol.ReqListKV:
		return serve(req, s.readKV)
	case protocol.ReqNameServerConfig:
		return s.showConfig()
	case protocol.ReqUpdateNameServerConfig:
		return s.updateConfig(req.Body)
	case protocol.ReqRegisterBroker:
		return serve(req, s.register)
	case protocol.ReqUnregisterBroker:
		return serve(req, s.unregister)
	case protocol.ReqDataVersion, protocol.ReqBrokerHeartbeat:
		return serve(req, s.keepAlive)
	case protocol.ReqRegisterTopic:
		return serve(req, s.registerTopic)
	case protocol.ReqBrokerMembers:
		return serve(req, func(_ *command, h *protocol.BrokerNameRequest) *command {
			return withBody(protocol.BrokerMembers{Group: s.routes.membersOf(h.Cluster, h.BrokerName)})
		})
	}
	return protocol.Refusal(protocol.NotSupported, "request code %d is not supported: this address is a NameServer", req.Code)
}

// serve decodes the header that handle takes.
func serve[H any, P protocol.HeaderOf[H]](req *command, handle func(*command, P) *command) *command {
	header := P(new(H))
	if err := protocol.DecodeHeader(req, header); err != nil {
		return outcome(err)
	}
	return handle(req, header)
}

func outcome(err error) *command {
	if err != nil {
		return protocol.Refusal(protocol.SystemError, "%v", err)
	}
	return protocol.NewResponse(protocol.Success, nil, nil)
}

func withBody[T any](body T) *command {
	return protocol.NewResponse(protocol.Success, nil, protocol.EncodeBody(body))
}

func (s *session) route(_ *command, h *protocol.RouteRequest) *command {
	route := s.routes.route(h.Topic)
	if len(route.Queues) == 0 {
		return protocol.Refusal(protocol.TopicNotExist, "No topic route info in name server for the topic: %.255s", h.Topic)
	}
	if s.orderTopics.Load() {
		route.OrderConfig = s.kv.namespace(protocol.OrderTopicKVNamespace)[h.Topic]
	}
	return withBody(route)
}

func (s *session) deleteRoute(_ *command, h *protocol.DeleteRouteRequest) *command {
	s.routes.deleteTopic(h.Topic, h.Cluster)
	return outcome(nil)
}

func (s *session) setWritable(req *command, h *protocol.BrokerNameRequest) *command {
	if req.Code == protocol.ReqAddWritePerm {
		return protocol.NewResponse(protocol.Success, &protocol.AddWritePermResponse{Topics: s.routes.setWritable(h.BrokerName, true)}, nil)
	}
	return protocol.NewResponse(protocol.Success, &protocol.WipeWritePermResponse{Topics: s.routes.setWritable(h.BrokerName, false)}, nil)
}

func (s *session) readKV(req *command, h *protocol.KVRequest) *command {
	entries := s.kv.namespace(h.Namespace)
	if h.Namespace == protocol.KnownBrokersKVNamespace {
		entries = s.routes.withDeparted(entries)
	}
	if req.Code == protocol.ReqListKV && len(entries) > 0 {
		return withBody(protocol.KVTable{Table: entries})
	}
	if value, found := entries[h.Key]; found {
		return protocol.NewResponse(protocol.Success, &protocol.KVResponse{Value: value}, nil)
	}
	return protocol.Refusal(protocol.QueryNotFound, "no such entry in the namespace %.255q", h.Namespace)
}

func (s *session) changeKV(req *command, h *protocol.KVRequest) *command {
	switch {
	case req.Code == protocol.ReqDeleteKV:
		h.Value = ""
		if h.Namespace == protocol.KnownBrokersKVNamespace {
			s.routes.forgetDeparture(h.Key)
		}
	case h.Key == "" || h.Value == "":
		return outcome(errors.New("an entry needs a key and a value"))
	}
	return outcome(s.kv.set(h.Namespace, h.Key, h.Value))
}

const orderTopicsKey = "orderMessageEnable"

func (s *session) showConfig() *command {
	_, port, _ := net.SplitHostPort(s.addr.String())
	return protocol.NewResponse(protocol.Success, nil, javaprops.FormatListing(map[string]string{
		"listenPort":                  port,
		orderTopicsKey:                strconv.FormatBool(s.orderTopics.Load()),
		"scanNotActiveBrokerInterval": strconv.FormatInt(s.cfg.ScanInterval.Milliseconds(), 10),
	}))
}

func (s *session) updateConfig(text []byte) *command {
	const maxLength = 4096
	if len(text) > maxLength {
		return outcome(fmt.Errorf("the settings are over %d bytes", maxLength))
	}
	settings, err := javaprops.Parse(text)
	if err != nil {
		return outcome(err)
	}
	value := strings.ToLower(settings[orderTopicsKey])
	if len(settings) > 1 || value != "true" && value != "false" {
		return protocol.Refusal(protocol.NoPermission, "only %s can be changed remotely, to true or false", orderTopicsKey)
	}
	s.orderTopics.Store(value == "true")
	return outcome(nil)
}

func (s *session) register(req *command, h *protocol.RegisterBrokerRequest) *command {
	if h.BodyCRC != 0 && uint32(h.BodyCRC) != protocol.Checksum(req.Body) {
		return outcome(errors.New("the registration does not match its checksum"))
	}
	var registration protocol.Registration
	if len(req.Body) > 0 {
		var err error
		if registration, err = protocol.DecodeRegistration(req.Body, h.Compressed); err != nil {
			return outcome(err)
		}
	}
	declared := time.Duration(min(max(h.TimeoutMillis, 0), time.Hour.Milliseconds())) * time.Millisecond
	s.registered = true
	reply, err := s.routes.register(&member{
		BrokerIdentity: protocol.BrokerIdentity{Cluster: h.Cluster, BrokerName: h.BrokerName, Addr: h.Addr, BrokerID: h.BrokerID},
		haAddr:         h.HAAddr,
		version:        registration.Table.Version,
		conn:           s.conn,
		seen:           time.Now(),
		timeout:        cmp.Or(declared, s.cfg.BrokerTimeout),
	}, h, registration.Table.Topics)
	if err != nil {
		return outcome(err)
	}
	response := protocol.NewResponse(protocol.Success, &reply, nil)
	if ordered := s.kv.namespace(protocol.OrderTopicKVNamespace); len(ordered) > 0 {
		response.Body = protocol.EncodeBody(protocol.KVTable{Table: ordered})
	}
	return response
}

func (s *session) unregister(_ *command, h *protocol.BrokerIdentity) *command {
	s.routes.drop("it unregistered", func(m *member) bool { return m.Addr == h.Addr && m.BrokerName == h.BrokerName })
	return outcome(nil)
}

func (s *session) keepAlive(req *command, h *protocol.BrokerIdentity) *command {
	stored, known := s.routes.touch(h.Addr)
	if req.Code == protocol.ReqBrokerHeartbeat {
		return outcome(nil)
	}
	var current protocol.DataVersion
	if err := protocol.DecodeBody(req.Body, &current); err != nil {
		return outcome(err)
	}
	response := protocol.NewResponse(protocol.Success, &protocol.DataVersionResponse{Changed: !known || stored != current}, nil)
	if known {
		response.Body = protocol.EncodeBody(stored)
	}
	return response
}

func (s *session) registerTopic(req *command, h *protocol.TopicRequest) *command {
	var route protocol.Route
	if err := protocol.DecodeBody(req.Body, &route); err != nil {
		return outcome(err)
	}
	return outcome(s.routes.addTopic(h.Topic, route.Queues))
}
