package listener

import (
	"errors"
	"testing"

	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

func TestServersLeaveTheProgramsGnetLoggerAlone(t *testing.T) {
	defer logging.SetDefaultLoggerAndFlusher(logging.GetDefaultLogger(), logging.GetDefaultFlusher())
	own, logged := test.NewNullLogger()
	flushed := errors.New("flushed")
	logging.SetDefaultLoggerAndFlusher(own, func() error { return flushed })

	_, errs := syncx.Map(8, make([]int, 8), func(int) (*Server, error) {
		ln, err := Listen("127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		s, err := Start(ln, nil, Config{})
		if err == nil {
			t.Cleanup(s.Close)
		}
		return s, err
	})
	require.NoError(t, errors.Join(errs...))
	require.Same(t, own, logging.GetDefaultLogger())
	require.ErrorIs(t, logging.GetDefaultFlusher()(), flushed)
	require.Empty(t, logged.AllEntries())
}
