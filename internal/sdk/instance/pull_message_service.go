package instance

import (
	"context"
	"fmt"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// holdSlack allows for Apache's brokers, which look for expired long polls every 5 s.
const holdSlack = 10 * time.Second

// PullMessageService makes pulls. Java has one thread start them all; here each
// queue's reader calls it from a goroutine of its own, so none waits for another.
type PullMessageService struct{ in *MQClientInstance }

func (in *MQClientInstance) NewPullMessageService() *PullMessageService {
	return &PullMessageService{in: in}
}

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
	return s.result(addr, header.Topic, response)
}

// PullAhead starts a pull beside another, and without a hold. wait returns what Pull would.
func (s *PullMessageService) PullAhead(ctx context.Context, addr string, header protocol.PullRequest) (wait func() (PullResult, error)) {
	header.SysFlag, header.HoldMillis = header.SysFlag&^protocol.PullFlagHold, 0
	answer := s.in.CallAside(ctx, addr, protocol.NewRequest(protocol.ReqPull, &header, nil), s.in.config.RequestTimeout+holdSlack)
	return func() (PullResult, error) {
		response, err := answer()
		if err != nil {
			return PullResult{}, err
		}
		return s.result(addr, header.Topic, response)
	}
}

func (s *PullMessageService) result(addr, topic string, response *remoting.Command) (PullResult, error) {
	switch response.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
		result := PullResult{Code: response.Code, Remark: response.Remark, Body: response.Body}
		if err := protocol.DecodeHeader(response, &result.Header); err != nil {
			return PullResult{}, fmt.Errorf("answer of %s to a pull: %w", addr, err)
		}
		return result, nil
	case protocol.TopicNotExist, protocol.SystemBusy, protocol.ServiceNotAvailable, protocol.GoAway, protocol.NotLeaderForQueue:
		s.in.Suspect(topic)
	}
	return PullResult{}, s.in.Refusal(addr, response)
}
