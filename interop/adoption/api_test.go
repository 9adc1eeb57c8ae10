package adoption

import (
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
)

var record = flag.Bool("record", false, "record the present API, if it is compatible with the recorded one")

// apiRecord holds the public packages as the compiler sees them.
const apiRecord = "testdata/api.bin"

func TestTheAPIStaysCompatible(t *testing.T) {
	t.Parallel()
	c, present := compile(t), &apidiff.Module{Path: rootModule}
	for _, path := range c.public {
		pkg, err := c.Import(path)
		require.NoError(t, err)
		present.Packages = append(present.Packages, pkg)
	}
	data, err := os.ReadFile(filepath.FromSlash(apiRecord))
	if !*record || !os.IsNotExist(err) {
		require.NoError(t, err)
		recorded, err := gcexportdata.ReadBundle(bytes.NewReader(data), token.NewFileSet(), map[string]*types.Package{})
		require.NoError(t, err)
		require.NotEmpty(t, recorded)
		for _, change := range apidiff.ModuleChanges(&apidiff.Module{Path: rootModule, Packages: recorded}, present).Changes {
			assert.True(t, change.Compatible, "this breaks programs: %s", change.Message)
			// An addition that is not recorded would not be protected.
			assert.True(t, *record || !change.Compatible, "%s; record it with: go -C interop test ./adoption -run API -record", change.Message)
		}
	}
	if *record && !t.Failed() {
		var out bytes.Buffer
		// Without the file set no position is written, so the record changes only when the API does.
		require.NoError(t, gcexportdata.WriteBundle(&out, token.NewFileSet(), present.Packages))
		require.NoError(t, os.WriteFile(apiRecord, out.Bytes(), 0o644))
	}
}

func TestTheSDKLinksNoServerOrIntegration(t *testing.T) {
	t.Parallel()
	linked := command(t, rootDir, nil, "go", "list", "-deps", ".", "./producer", "./consumer", "./admin", "./remoting")
	require.Contains(t, linked, "logrus")
	for path := range strings.FieldsSeq(linked) {
		assert.NotRegexp(t, `gnet|/ants|cobra|raft|redis|opentelemetry|prometheus|protobuf|google.golang.org|rmqpb|rmqgrpc|internal/(server|testkit)`, path)
	}
}
