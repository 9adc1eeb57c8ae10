package vfs

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// countingOS counts the files that are opened.
type countingOS struct {
	OS
	opened int
}

func (c *countingOS) Open(path string, mode Mode) (File, error) {
	c.opened++
	return c.OS.Open(path, mode)
}

func TestManyFilesAreSyncedWithOneCallWhereThereIsOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	gone := slices.Repeat([]string{filepath.Join(dir, "gone")}, manyFiles)
	var fsys countingOS
	require.NoError(t, SyncFiles(&fsys, dir, gone[:3]))
	require.Equal(t, 3, fsys.opened)
	if runtime.GOOS == "linux" {
		require.Error(t, SyncFiles(&fsys, gone[0], gone))
		require.Equal(t, 3, fsys.opened)
	}
}
