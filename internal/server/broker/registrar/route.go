package registrar

import (
	"context"
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Route asks the NameServers for a topic's route, those that answered last first, and returns the first one found.
func (r *Registrar) Route(ctx context.Context, topic string) (route protocol.Route, err error) {
	var responsive, others []string
	r.mu.Lock()
	for _, p := range r.peers {
		if p.unresponsive {
			others = append(others, p.addr)
		} else {
			responsive = append(responsive, p.addr)
		}
	}
	r.mu.Unlock()

	err = errors.New("the broker has no NameServer")
	for _, addr := range append(responsive, others...) {
		if route, err = r.routeFrom(ctx, addr, topic); err == nil {
			break
		}
	}
	return route, err
}

func (r *Registrar) routeFrom(ctx context.Context, addr, topic string) (route protocol.Route, err error) {
	conn, err := r.lookups.Get(ctx, addr)
	if err != nil {
		return route, err
	}
	request := protocol.NewRequest(protocol.ReqRoute, &protocol.RouteRequest{Topic: topic}, nil)
	response, err := conn.Call(ctx, request, r.options.Timeout)
	if err != nil {
		r.lookups.Drop(addr)
		return route, err
	}
	if err = protocol.ResponseErr(response, addr); err == nil {
		err = protocol.DecodeBody(response.Body, &route)
	}
	return route, err
}
