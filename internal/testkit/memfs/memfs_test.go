package memfs

import (
	"io"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

func write(t *testing.T, fsys vfs.FS, path, text string, at int64, sync bool) {
	f, err := fsys.Open(path, vfs.Create)
	require.NoError(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte(text), at)
	require.NoError(t, err)
	if sync {
		require.NoError(t, f.Sync())
	}
}

func contents(t *testing.T, fsys vfs.FS, dir string) map[string]string {
	names, err := fsys.List(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, name := range names {
		f, err := fsys.Open(filepath.Join(dir, name), vfs.Read)
		require.NoError(t, err)
		data, err := io.ReadAll(io.NewSectionReader(f, 0, 100))
		require.NoError(t, err)
		require.NoError(t, f.Close())
		files[name] = string(data)
	}
	return files
}

func TestMemBehavesAsTheOS(t *testing.T) {
	t.Parallel()
	for _, fsys := range []vfs.FS{vfs.OS{}, NewMem(), vfs.WithoutSync(vfs.OS{})} {
		dir := t.TempDir()
		a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
		write(t, fsys, a, "x", 2, true)
		write(t, fsys, b, "replaced", 0, false)
		require.NoError(t, fsys.Rename(a, b))
		require.NoError(t, fsys.SyncDir(dir))
		assert.Equal(t, map[string]string{"b": "\x00\x00x"}, contents(t, fsys, dir))
		_, err := fsys.Open(a, vfs.Write)
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorIs(t, fsys.Remove(a), fs.ErrNotExist)

		lock, err := fsys.Lock(a)
		require.NoError(t, err)
		_, err = fsys.Lock(a)
		assert.ErrorIs(t, err, vfs.ErrLocked)
		require.NoError(t, lock.Close())

		space, err := fsys.Space(dir)
		require.NoError(t, err)
		assert.True(t, 0 < space.Free && space.Free <= space.Total, space)
	}
}

func TestCrashKeepsOnlyWhatIsSynced(t *testing.T) {
	t.Parallel()
	mem := NewMem()
	write(t, mem, "kept", "synced", 0, true)
	write(t, mem, "removed", "back", 0, true)
	require.NoError(t, mem.SyncDir("."))
	write(t, mem, "kept", "-not", 5, false)
	write(t, mem, "unnamed", "synced", 0, true)
	require.NoError(t, mem.Remove("removed"))

	killed := mem.Kill()
	assert.Equal(t, map[string]string{"kept": "synce-not", "unnamed": "synced"}, contents(t, killed, "."))
	assert.Equal(t, map[string]string{"kept": "synced", "removed": "back"}, contents(t, killed.Crash(), "."))
}
