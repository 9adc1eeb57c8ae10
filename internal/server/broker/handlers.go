package broker

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/acl"
	"github.com/rocketmqgo/rocketmq-go/internal/server/listener"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// handler serves a request on the event loop. Either it returns an error, which becomes the reply, or it sees to
// the reply itself.
type handler func(s *session, req *listener.Request) error

// decoded is for a handler that takes the request's header.
func decoded[H any, P protocol.HeaderOf[H]](serve func(*session, *listener.Request, P) error) handler {
	return func(s *session, req *listener.Request) error {
		header := P(new(H))
		if err := protocol.DecodeHeader(&req.Command, header); err != nil {
			return invalid(err)
		}
		return serve(s, req, header)
	}
}

// answerer serves a request that has its answer by the time it returns.
type answerer func(ctx context.Context, req *listener.Request) (*remoting.Command, error)

func (answer answerer) reply(ctx context.Context, req *listener.Request) {
	if response, err := answer(ctx, req); err != nil {
		fail(req.Responder, err)
	} else {
		req.Reply(response)
	}
}

// onLoop is for an answerer that only reads a little memory.
func onLoop(answer answerer) handler {
	return func(_ *session, req *listener.Request) error {
		answer.reply(context.Background(), req)
		return nil
	}
}

// offLoop is for an answerer that may wait.
func offLoop(answer answerer) handler {
	return func(_ *session, req *listener.Request) error {
		req.Go(answer.reply)
		return nil
	}
}

// lookUp is offLoop for an answerer that returns stored messages, and so must know who asks.
func lookUp[H any, P protocol.HeaderOf[H]](limit func(answerer) answerer, answer func(context.Context, acl.Caller, P) (*remoting.Command, error)) handler {
	return func(s *session, req *listener.Request) error {
		caller := s.caller
		return offLoop(limit(withHeader(func(ctx context.Context, h P) (*remoting.Command, error) { return answer(ctx, caller, h) })))(s, req)
	}
}

// maxLargeReplies bounds the replies being built that may take megabytes for a request of a few bytes.
const maxLargeReplies = 16

// fewAtOnce makes the answerers that it wraps wait for one of limit turns.
func fewAtOnce(limit int64) func(answerer) answerer {
	turns := semaphore.NewWeighted(limit)
	return func(answer answerer) answerer {
		return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
			if err := turns.Acquire(ctx, 1); err != nil {
				return nil, err
			}
			defer turns.Release(1)
			return answer(ctx, req)
		}
	}
}

func withHeader[H any, P protocol.HeaderOf[H]](answer func(context.Context, P) (*remoting.Command, error)) answerer {
	return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
		header := P(new(H))
		if err := protocol.DecodeHeader(&req.Command, header); err != nil {
			return nil, invalid(err)
		}
		return answer(ctx, header)
	}
}

func withBody[B any](answer func(context.Context, *B) (*remoting.Command, error)) answerer {
	return func(ctx context.Context, req *listener.Request) (*remoting.Command, error) {
		body := new(B)
		if err := protocol.DecodeBody(req.Body, body); err != nil {
			return nil, invalid(err)
		}
		return answer(ctx, body)
	}
}
