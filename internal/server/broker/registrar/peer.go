package registrar

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
	// maxNamedTopics bounds the topics that wait by name. Beyond it the whole table goes.
	maxNamedTopics = 1000
)

// peer is the registration with one NameServer.
type peer struct {
	registrar *Registrar
	addr      string
	log       logrus.FieldLogger
	wake      syncx.Signal
	conn      *remoting.Conn // of run, then of close
	id        int64          // that it last sent
	// failures alters the version sent: the NameServer may hold it with part of the table, and would ignore the whole.
	failures int64

	// Under the registrar's lock:
	topics       map[string]struct{} // those to register next; nil for all
	registered   int64               // the last announcement that the NameServer has
	unresponsive bool
}

func newPeer(r *Registrar, addr string) *peer {
	return &peer{registrar: r, addr: addr, log: r.options.Log.WithField("nameServer", addr), wake: syncx.NewSignal()}
}

// queue needs the registrar's lock.
func (p *peer) queue(topics []string) {
	if p.topics == nil || len(topics) == 0 || len(p.topics)+len(topics) > maxNamedTopics {
		p.topics = nil
	} else {
		for _, name := range topics {
			p.topics[name] = struct{}{}
		}
	}
	p.wake.Raise()
}

func (p *peer) run(ctx context.Context) {
	refresh := time.NewTicker(p.registrar.options.Interval)
	defer refresh.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-p.wake:
			p.registerUntilDone(ctx, false)
		case <-refresh.C:
			p.registerUntilDone(ctx, true)
		}
	}
}

func (p *peer) registerUntilDone(ctx context.Context, all bool) {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := p.register(ctx, all)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil && pause != firstRetry:
			p.log.Info("registered with the NameServer again")
			return
		case err == nil:
			return
		case pause == firstRetry:
			p.log.WithError(err).Warn("cannot register with the NameServer; trying until it answers")
		}
		all = true
		_ = syncx.Sleep(ctx, pause) // the next attempt notices that ctx has ended
	}
}

func (p *peer) register(ctx context.Context, all bool) error {
	r := p.registrar
	// A NameServer forgets a broker with its connection.
	reconnect := p.conn == nil || p.conn.Err() != nil

	r.mu.Lock()
	version, id := r.version, r.id
	version.Time += p.failures
	var names []string
	if !all && !reconnect {
		names = slices.Collect(maps.Keys(p.topics))
	}
	upToDate := !all && !reconnect && p.registered == version.Counter
	p.topics = make(map[string]struct{})
	r.mu.Unlock()
	if upToDate {
		return nil
	}

	var err error
	if id == Unlisted {
		p.close(true)
	} else if reconnect {
		err = p.connect(ctx)
	}
	if p.id = id; err == nil && id != Unlisted {
		topics := r.options.Topics(names)
		if len(topics) < len(names) { // only the whole table can say that a topic is gone
			names, topics = nil, r.options.Topics(nil)
		}
		err = p.send(ctx, protocol.TopicTable{Version: version, Topics: topics}, names == nil)
	}

	r.mu.Lock()
	if p.unresponsive = err != nil; err == nil {
		p.registered = version.Counter
	} else {
		p.failures++
	}
	r.unlockAndRelease()
	return err
}

func (p *peer) connect(ctx context.Context) (err error) {
	p.close(false)
	options := &p.registrar.options
	p.conn, err = remoting.Dial(ctx, p.addr, remoting.Config{
		DialTimeout: options.Timeout,
		Dial:        options.Dial,
		OnClose:     func(*remoting.Conn, error) { p.wake.Raise() },
	})
	return err
}

func (p *peer) send(ctx context.Context, table protocol.TopicTable, whole bool) error {
	options := &p.registrar.options
	id, body := options.Identity, protocol.EncodeBody(protocol.Registration{Table: table})
	request := protocol.NewRequest(protocol.ReqRegisterBroker, &protocol.RegisterBrokerRequest{
		Cluster: id.Cluster, BrokerName: id.BrokerName, Addr: id.Addr, BrokerID: p.id,
		HAAddr: id.Addr, BodyCRC: int32(protocol.Checksum(body)), WholeTable: whole,
	}, body)
	response, err := p.conn.Call(ctx, request, options.Timeout)
	if err != nil {
		if ctx.Err() == nil {
			p.close(false) // it may be half open, and a late registration on it must not overtake a newer one
		}
		return err
	}
	return protocol.ResponseErr(response, p.addr)
}

func (p *peer) close(goodbye bool) {
	if p.conn == nil {
		return
	}
	if goodbye {
		identity := p.registrar.options.Identity
		identity.BrokerID = p.id
		request := protocol.NewRequest(protocol.ReqUnregisterBroker, &identity, nil)
		// Closing the connection has the same effect a moment later, so a failure changes nothing.
		_, _ = p.conn.Call(context.Background(), request, stragglerWait)
	}
	p.conn.Close()
	p.conn = nil
}
