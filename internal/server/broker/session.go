package broker

import (
	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// dispatcher checks each request against its route, and holds what the sessions share.
type dispatcher struct {
	routes  map[int32]route
	acl     *acl.Policy
	catalog *catalog
	role    *role
	store   *store.Store
	writer  *writer
	offsets *offsetService
	groups  *groupService
	parked  *parkingLot
}

func (d *dispatcher) newSession(conn *listener.Conn) listener.Session {
	return &session{dispatcher: d, conn: conn}
}

func (d *dispatcher) dispatch(s *session, req *listener.Request) error {
	r, known := d.routes[req.Code]
	if !known {
		return refuse(protocol.NotSupported, "request type %d not supported", req.Code)
	}
	var err error
	if s.caller, err = d.acl.Check(&req.Command, r.need, s.conn.RemoteAddr().Addr()); err != nil {
		return denied(err)
	}
	switch {
	case r.servedBy != anyState && d.role.replica != nil && (!d.role.member.Load() || !d.store.Whole()):
		return refuse(protocol.ServiceNotAvailable, "this replica of %s has not joined its group, or is copying its data", d.catalog.config().BrokerName)
	case r.servedBy == leader && !d.role.isLeader():
		return refuse(protocol.ServiceNotAvailable, "this broker is not the master of %s", d.catalog.config().BrokerName)
	}
	return r.serve(s, req)
}

// session serves one connection, on its event loop.
type session struct {
	dispatcher *dispatcher
	conn       *listener.Conn
	// caller sent the request that is being handled.
	caller acl.Caller
	// writes and commits belong to the current read, and go to the store together when it ends.
	writes  *batch
	commits []listener.Responder
}

func (s *session) Handle(req *listener.Request) {
	if err := s.dispatcher.dispatch(s, req); err != nil {
		fail(req.Responder, err)
	}
}

// batch returns the writes of the current read.
func (s *session) batch() *batch {
	if s.writes == nil {
		s.writes = s.dispatcher.writer.newBatch()
	}
	return s.writes
}

// append adds an entry to the current read's writes. done runs once it is committed or has failed, and must not block.
func (s *session) append(entry store.Entry, done func(store.Result)) {
	w := s.batch()
	i := w.entries.Add(entry)
	w.then(func() { done(w.entries.Result(i)) })
}

func (s *session) EndBatch() {
	writes, commits := s.writes, s.commits
	s.writes, s.commits = nil, nil
	if writes != nil {
		writes.commit()
	}
	if len(commits) > 0 {
		s.dispatcher.offsets.answerCommits(commits)
	}
}

func (s *session) Closed() {
	s.dispatcher.parked.Abandon(s.conn)
	s.dispatcher.groups.disconnect(s.conn)
}
