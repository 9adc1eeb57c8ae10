package rocketmq

import (
	"errors"

	"github.com/rocketmqgo/rocketmq-go/internal/sdk/instance"
	"github.com/rocketmqgo/rocketmq-go/remoting"
)

// ResponseError is a server's refusal, with its code, remark and address.
type ResponseError = remoting.ResponseError

// Errors to test for with [errors.Is]. The errors that calls return wrap these
// and add the details.
var (
	// ErrClosed means that the client, producer or consumer has been closed.
	ErrClosed = instance.ErrClosed
	// ErrTopicNotFound means that the NameServer or the broker does not know the topic.
	ErrTopicNotFound = instance.ErrTopicNotFound
	// ErrGroupNotFound means that a broker does not know the consumer group, and
	// does not create groups by itself. Create it with the admin package or rmq.
	ErrGroupNotFound = instance.ErrGroupNotFound
	// ErrQueueUnavailable means that no broker in the route can serve the queue
	// just now. Trying again later can help.
	ErrQueueUnavailable = instance.ErrQueueUnavailable
	// ErrPermissionDenied means that the broker refused the credentials, or
	// that the topic or group does not allow the operation.
	ErrPermissionDenied = instance.ErrPermissionDenied
	// ErrUnsupported means that the broker or the protocol lacks the feature,
	// or that it is turned off. It also matches
	// [errors.ErrUnsupported].
	ErrUnsupported = instance.ErrUnsupported

	// ErrInvalidMessage means that a message was refused before any I/O. The
	// error is a [*MessageError].
	ErrInvalidMessage = errors.New("rocketmq: invalid message")
	// ErrOutcomeUnknown means that a send failed after it may have reached the
	// broker, so sending again can store it twice. A send that fails with
	// neither this nor [ErrNotDurable] has surely stored nothing.
	ErrOutcomeUnknown = errors.New("rocketmq: the message may or may not be stored")
	// ErrEarlierSendFailed means that a message was not sent, and so is not
	// stored, because one that had to be stored before it failed.
	ErrEarlierSendFailed = errors.New("rocketmq: not sent, because an earlier message failed")
	// ErrNotDurable comes with a valid result: the master has the message and
	// will deliver it, but did not flush or replicate it in time.
	ErrNotDurable = errors.New("rocketmq: the message is stored but not yet durable")
)

// MessageError says what is wrong with a [Message]. It matches [ErrInvalidMessage].
type MessageError struct {
	// Field is the name of the field, such as "Body".
	Field string
	// Reason says which rule it breaks.
	Reason string
}

// Error names the field and the reason.
func (e *MessageError) Error() string {
	return ErrInvalidMessage.Error() + ": " + e.Field + ": " + e.Reason
}

// Unwrap returns [ErrInvalidMessage].
func (e *MessageError) Unwrap() error { return ErrInvalidMessage }
