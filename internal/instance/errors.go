package instance

import (
	"errors"
	"fmt"
)

// The root package exports these and documents them.
var (
	ErrClosed           = errors.New("rocketmq: closed")
	ErrTopicNotFound    = errors.New("rocketmq: topic not found")
	ErrQueueUnavailable = errors.New("rocketmq: queue unavailable")
	ErrPermissionDenied = errors.New("rocketmq: permission denied")
	ErrUnsupported      = fmt.Errorf("rocketmq: %w", errors.ErrUnsupported)
)
