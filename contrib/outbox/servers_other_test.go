//go:build !linux

package outbox_test

import (
	"testing"

	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
)

func serverDatabase(t testing.TB, _ outbox.Dialect) source {
	t.Skip("the tests start database servers only on Linux")
	return source{}
}
