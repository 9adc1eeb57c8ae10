package interop

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/interop/apache"
	"github.com/rocketmqgo/rocketmq-go/interop/process"
)

func TestLongOldJavaClientsOnRmqDev(t *testing.T) {
	testbed.Long(t)
	bed := rmqDev(t, "")
	bed.Patience = 2 * time.Minute
	for _, version := range []apache.Version{"4.3.2", "4.4.0"} {
		t.Run(string(version), func(t *testing.T) {
			dist, err := apache.Resolve(t.Context(), version)
			require.NoError(t, err)
			classes, err := dist.Compile(t.Context(), os.DirFS("testdata/oldclient"))
			require.NoError(t, err)
			home := t.TempDir()
			cmd, err := dist.Command(apache.JVM{Home: home, Classes: classes, Main: "OldClient", Args: []string{bed.NameServer, bed.Topic(t, 1)}})
			require.NoError(t, err)
			client, err := process.Start(cmd, filepath.Join(home, apache.LogName))
			require.NoError(t, err)
			defer client.Kill()
			require.NoError(t, client.AwaitOutput(bed.Context(t), "retried, with the VIP channel true"), client.LogTail())
		})
	}
}
