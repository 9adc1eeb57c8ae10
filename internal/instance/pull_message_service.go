package instance

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/protocol"
)

// holdSlack allows for Apache's brokers, which look for expired long polls every 5 s.
const holdSlack = 10 * time.Second

// PullMessageService runs one group's pulls. Java has one thread start them
// all; here each queue has a goroutine, so none waits for another.
type PullMessageService struct {
	in      *Instance
	group   string
	pullers sync.WaitGroup
}

func (in *Instance) NewPullMessageService(group string) *PullMessageService {
	return &PullMessageService{in: in, group: group}
}

// Go runs one queue's pulling under the group's labels.
func (s *PullMessageService) Go(ctx context.Context, pull func(context.Context)) {
	s.pullers.Go(func() { Labelled(ctx, s.group, "PullMessageService", pull) })
}

// Wait returns when everything that Go started has.
func (s *PullMessageService) Wait() { s.pullers.Wait() }

// PullResult has the code Success, PullNotFound, PullRetryImmediately or PullOffsetMoved.
type PullResult struct {
	Code   int32
	Remark string
	Header protocol.PullResponse
	Body   []byte
}

// Pull makes one request.
func (s *PullMessageService) Pull(ctx context.Context, addr string, header *protocol.PullRequest) (PullResult, error) {
	timeout := s.in.config.RequestTimeout + holdSlack
	if header.SysFlag&protocol.PullFlagHold != 0 {
		timeout += time.Duration(header.HoldMillis) * time.Millisecond
	}
	response, err := s.in.CallWithin(ctx, addr, protocol.NewRequest(protocol.ReqPull, header, nil), timeout)
	if err != nil {
		return PullResult{}, err
	}
	switch response.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
		result := PullResult{Code: response.Code, Remark: response.Remark, Body: response.Body}
		if err := protocol.DecodeHeader(response, &result.Header); err != nil {
			return PullResult{}, fmt.Errorf("answer of %s to a pull: %w", addr, err)
		}
		return result, nil
	case protocol.TopicNotExist, protocol.SystemBusy, protocol.ServiceNotAvailable, protocol.GoAway:
		s.in.Suspect(header.Topic)
	}
	return PullResult{}, s.in.Refusal(addr, response)
}
