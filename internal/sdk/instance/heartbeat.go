package instance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

const (
	heartbeatGap = 25 * time.Millisecond
	// Retries slow down to the first limit while a broker is unreachable, and to the second while it refuses.
	reconnectLimit = 500 * time.Millisecond
	refusedLimit   = 5 * time.Second
	// stragglerWait is how long the other brokers get once one has answered.
	stragglerWait = 500 * time.Millisecond
)

func (p *peer) heartbeatLoop() {
	failing, retry := false, heartbeatGap
	for {
		err := p.beat(p.ctx)
		if p.ctx.Err() != nil {
			return
		}
		if err == nil {
			if failing {
				p.in.Emit(logrus.InfoLevel, Event{Kind: EventBrokerRecovered, Address: p.addr, Detail: "a broker answers again"})
			}
			failing, retry = false, heartbeatGap
			_ = syncx.Sleep(p.ctx, heartbeatGap)
			p.beatNow.Wait(p.ctx, p.in.config.HeartbeatInterval)
			continue
		}
		if !failing {
			p.in.Emit(logrus.WarnLevel, Event{Kind: EventBrokerUnreachable, Address: p.addr, Err: err, Detail: "a broker does not take heartbeats"})
		}
		failing = true
		if p.down.Load() {
			retry = min(2*retry, reconnectLimit)
			_ = syncx.Sleep(p.ctx, retry)
		} else {
			retry = min(2*retry, refusedLimit)
			p.beatNow.Wait(p.ctx, retry)
		}
	}
}

// wantsHeartbeats leaves out replicas unless there is a consumer, which may have to read from them.
func (p *peer) wantsHeartbeats() bool {
	producers, consumers := p.in.groups.count()
	return p.routes.Load() > 0 && (consumers > 0 || producers > 0 && p.master.Load())
}

// beat tells the broker of every group, or just checks on it if it is down and there is nothing to tell.
func (p *peer) beat(ctx context.Context) error {
	if !p.wantsHeartbeats() {
		if !p.down.Load() || p.routes.Load() == 0 {
			return nil
		}
		_, err := p.in.Call(ctx, p.addr, pingRequest())
		p.down.Store(err != nil)
		return err
	}
	before := p.beatsBegun.Load()
	return p.inTurn(ctx, func() error {
		if p.beatTaken > before {
			return nil // One that began after this call has told it all.
		}
		number := p.beatsBegun.Inc()
		conn, _, err := connect(ctx, p.in.pool, p.addr, p.in.config.RequestTimeout)
		if err != nil {
			return p.in.failed(ctx, p, false, err)
		}
		body, consumers := p.in.groups.heartbeat(p.in.ClientID())
		response, err := p.in.Call(ctx, p.addr, protocol.NewRequest(protocol.ReqHeartbeat, nil, protocol.EncodeBody(body)))
		if err != nil {
			p.beatLostAt.Store(time.Now())
			return err
		}
		p.down.Store(false)
		if err := p.in.Refusal(p.addr, response); err != nil {
			return err
		}
		p.beatTaken = number
		if p.beatConn != conn {
			p.beatConn = conn
			for _, consumer := range consumers {
				consumer.Rebalance()
			}
		}
		return nil
	})
}

func (p *peer) inTurn(ctx context.Context, work func() error) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(p.in.config.RequestTimeout):
		return fmt.Errorf("wait for %s: %w", p.addr, remoting.ErrTimeout)
	}
}

// tellBrokers runs tell for each peer in parallel, and returns nil if any succeeded or there is none.
// After a success it waits only briefly for the rest, which go on in the background.
func (in *MQClientInstance) tellBrokers(ctx context.Context, peers []*peer, tell func(*peer) error) error {
	outcomes := make(chan error, len(peers))
	for _, p := range peers {
		if !in.spawn(func() { outcomes <- tell(p) }) {
			return ErrClosed
		}
	}
	var failures error
	var enough <-chan time.Time
	for range peers {
		select {
		case err := <-outcomes:
			failures = errors.Join(failures, err)
			if err == nil && enough == nil {
				enough = time.After(stragglerWait)
			}
		case <-enough:
			return nil
		case <-ctx.Done():
			return errors.Join(ctx.Err(), failures)
		}
	}
	if enough != nil {
		return nil
	}
	return failures
}
