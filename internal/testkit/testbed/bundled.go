package testbed

import (
	"strings"
	"testing"

	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// StartBundled starts a bundled cluster for t, whatever the environment says.
func StartBundled(t testing.TB, options ...rmqtest.Option) *Bed {
	t.Helper()
	shortDelays := []rmqtest.Option{
		rmqtest.WithSetting("messageDelayLevel", strings.TrimSpace(strings.Repeat("1s ", 18))),
		rmqtest.WithSetting("transactionCheckInterval", "500"),
		rmqtest.WithSetting("transactionTimeOut", "1000"),
	}
	cluster := rmqtest.Start(t, append(shortDelays, options...)...)
	bed := At(cluster.NameServer(), Bundled)
	bed.GRPC = cluster.GRPC()
	return bed
}
