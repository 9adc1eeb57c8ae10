package devserver_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/devserver"
)

func TestWarningsReachASlogLogger(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "broker.conf")
	require.NoError(t, os.WriteFile(config, []byte("noSuchSetting=1\n"), 0o600))
	var logged strings.Builder
	server, err := devserver.Start(t.Context(), devserver.WithConfigFile(config), devserver.WithSlog(slog.New(slog.NewTextHandler(&logged, nil))))
	require.NoError(t, err)
	require.NoError(t, server.Close(t.Context()))
	require.Regexp(t, "level=WARN .*noSuchSetting", logged.String())
}

func TestANilLoggerIsTheDefaultAsForAClient(t *testing.T) {
	t.Parallel()
	server, err := devserver.Start(t.Context(), devserver.WithLogger(nil))
	require.NoError(t, err)
	require.NoError(t, server.Close(t.Context()))
}
