package broker

import (
	"fmt"

	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// session serves one connection, on its event loop.
type session struct {
	broker *Broker
	conn   *listener.Conn
	// writes and commits belong to the current read, and go to the store together when it ends.
	writes  *batch
	commits []listener.Responder
}

func (b *Broker) newSession(conn *listener.Conn) listener.Session {
	return &session{broker: b, conn: conn}
}

func (s *session) Handle(req *listener.Request) {
	if err := s.dispatch(req); err != nil {
		fail(req.Responder, err)
	}
}

func (s *session) dispatch(req *listener.Request) error {
	b := s.broker
	r, known := b.handlers[req.Code]
	if !known {
		return &refusal{protocol.NotSupported, fmt.Sprintf("request type %d not supported", req.Code)}
	}
	if b.acl != nil {
		if err := b.acl.Check(&req.Command, s.conn.RemoteAddr().Addr(), b.topicAt); err != nil {
			return refuse(protocol.NoPermission, "%v", err)
		}
	}
	if b.replica != nil {
		if err := b.unavailable(req.Code); err != nil {
			return err
		}
	}
	if r.leaderOnly && !b.isLeader() {
		return refuse(protocol.ServiceNotAvailable, "this broker is not the master of %s", b.config().BrokerName)
	}
	return r.serve(s, req)
}

// topicAt tells access control whose message a request names by its offset. It is the one read made on the loop, of a
// message that the client was given shortly before.
func (b *Broker) topicAt(logOffset int64) string {
	record, _, err := b.lookup(logOffset)
	if err != nil {
		return ""
	}
	return string(record.Topic)
}

// batch returns the writes of the current read.
func (s *session) batch() *batch {
	if s.writes == nil {
		s.writes = s.broker.newBatch()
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
		s.broker.offsetWriter.Flush(func(err error) {
			if err == nil && !s.broker.isLeader() { // Stepping down may have dropped the commits before they were written.
				err = store.ErrNotLeader
			}
			for _, to := range commits {
				acknowledge(to, err)
			}
		})
	}
}

func (s *session) Closed() {
	s.broker.parked.Abandon(s.conn)
	s.broker.notifyMembers(s.broker.clients.Disconnect(s.conn))
}
