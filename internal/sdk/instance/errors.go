package instance

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// The root package exports these and documents them.
var (
	ErrClosed           = errors.New("rocketmq: closed")
	ErrTopicNotFound    = errors.New("rocketmq: topic not found")
	ErrGroupNotFound    = errors.New("rocketmq: consumer group not found")
	ErrQueueUnavailable = errors.New("rocketmq: queue unavailable")
	ErrPermissionDenied = errors.New("rocketmq: permission denied")
	ErrUnsupported      = fmt.Errorf("rocketmq: %w", errors.ErrUnsupported)
)

// ErrTimeout lets a package that knows no frames report its own timeouts as a request's.
var ErrTimeout = remoting.ErrTimeout

// ErrNoNameServer wraps the failure of each NameServer that was asked.
var ErrNoNameServer = errors.New("rocketmq: no NameServer answered")

// Refusal returns nil for a success. Otherwise it returns a *remoting.ResponseError,
// wrapped in one of this package's errors if the code has one.
func (in *MQClientInstance) Refusal(addr string, response *remoting.Command) error {
	err := protocol.ResponseErr(response, addr)
	switch code := response.Code; {
	case code == protocol.TopicNotExist:
		return fmt.Errorf("%w: %w", ErrTopicNotFound, err)
	case code == protocol.GroupNotExist:
		return fmt.Errorf("%w: %w", ErrGroupNotFound, err)
	case code == protocol.NotSupported && in.IsProxy(addr):
		return fmt.Errorf("%w: %w", noAdministration(addr), err)
	case code == protocol.NotSupported:
		return fmt.Errorf("%w: %w", ErrUnsupported, err)
	case code == protocol.NoPermission,
		code == protocol.SystemError && strings.Contains(response.Remark, "AclException"): // 4.9 has no code for it
		return fmt.Errorf("%w: %w", ErrPermissionDenied, err)
	}
	return err
}
