package rmqtest_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
	"github.com/rocketmqgo/rocketmq-go/remoting"
	"github.com/rocketmqgo/rocketmq-go/rmqtest"
)

// panicOn is a logger's hook that panics at the first message with a text, and so inside the server that logs it.
type panicOn struct {
	text string
	once sync.Once
}

func (*panicOn) Levels() []logrus.Level { return logrus.AllLevels }

func (p *panicOn) Fire(entry *logrus.Entry) error {
	if strings.Contains(entry.Message, p.text) {
		p.once.Do(func() { panic("planted") })
	}
	return nil
}

// watchedTest keeps its failures to itself.
type watchedTest struct {
	testing.TB
	failure atomic.String
}

func (w *watchedTest) Errorf(format string, args ...any) {
	w.failure.Store(fmt.Sprintf(format, args...))
}

func TestAPanicInAServerFailsTheTest(t *testing.T) {
	t.Parallel()
	log := logrus.New()
	log.SetOutput(io.Discard)
	log.AddHook(&panicOn{text: "nobody ended a transaction"})
	watched := &watchedTest{TB: t}
	cluster := rmqtest.Start(watched, rmqtest.WithLogger(log), rmqtest.WithTopic("orders", 1))
	half := protocol.NewRequest(protocol.ReqSendV2, nil, []byte("x"))
	(&protocol.SendRequest{Topic: []byte("orders"), Properties: []byte("TRAN_MSG\x01true\x02PGROUP\x01gone")}).Encode(&half.Fields)
	conn, err := remoting.Dial(t.Context(), cluster.Broker(0).Addr(), remoting.Config{})
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Call(t.Context(), half, time.Minute)
	require.NoError(t, err)

	cluster.AdvanceUntil(100*time.Hour, func() bool { return watched.failure.Load() != "" })
	require.Contains(t, watched.failure.Load(), "panic: planted")
}
