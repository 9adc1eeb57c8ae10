package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALaterDirectoryIsLeftAlone(t *testing.T) {
	t.Parallel()
	options := Options{Dir: t.TempDir(), Ephemeral: true, Group: "a"}
	require.NoError(t, os.WriteFile(filepath.Join(options.Dir, versionName), nil, 0o600), "as a power cut leaves it")
	s, err := Open(options)
	require.NoError(t, err)
	require.NoError(t, s.Checkpoint())
	require.NoError(t, s.Close())
	line, err := os.ReadFile(filepath.Join(options.Dir, versionName))
	require.NoError(t, err)
	require.Equal(t, "RMQ store 1\n", string(line))

	// The marker of an interrupted copy would have this version delete the rest.
	for name, contents := range map[string]string{versionName: "RMQ store 2\n", incompleteName: "", baseName: "later"} {
		require.NoError(t, os.WriteFile(filepath.Join(options.Dir, name), []byte(contents), 0o600))
	}
	_, err = Open(options)
	require.ErrorIs(t, err, ErrNewerFormat)
	require.ErrorContains(t, err, "format 2")
	_, err = Verify(t.Context(), options)
	require.ErrorIs(t, err, ErrNewerFormat)
	_, err = Salvage(options)
	require.ErrorIs(t, err, ErrNewerFormat)
	require.FileExists(t, filepath.Join(options.Dir, baseName))
}
