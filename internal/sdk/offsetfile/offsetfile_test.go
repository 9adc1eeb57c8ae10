package offsetfile

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fixture = "testdata/version1.json"

func fixtureOffsets() Offsets {
	return Offsets{
		{"audit", "orders", "broker-a", 0}:     42,
		{"audit", "orders", "机房@broker-b", 10}: 9007199254740993,
		{"billing", "orders", "broker-a", 0}:   0,
	}
}

func TestStoredFixtureIsReadAndWrittenUnchanged(t *testing.T) {
	t.Parallel()
	got, err := Read(fixture)
	require.NoError(t, err)
	assert.Equal(t, fixtureOffsets(), got)

	path := filepath.Join(t.TempDir(), "new", "offsets.json")
	require.NoError(t, Update(t.Context(), path, got))
	want, _ := os.ReadFile(fixture)
	written, _ := os.ReadFile(path)
	assert.Equal(t, string(bytes.ReplaceAll(want, []byte("\r"), nil)), string(written))
}

func TestFileSavedByAWindowsEditorReadsTheSame(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile(fixture)
	require.NoError(t, err)
	got, err := decode(append([]byte("\ufeff"), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...))
	require.NoError(t, err)
	assert.Equal(t, fixtureOffsets(), got)
}

func TestDamagedFileIsNamedAndKept(t *testing.T) {
	t.Parallel()
	const queue = `"group":"g","topic":"t","broker":"b","queue":0`
	for content, cause := range map[string]string{
		``:                               "line 1",
		"{\"version\":1,\n\"offsets\":[": "line 2",
		`{"version":2,"offsets":{}}`:     "version 2",
		`{"offsetTable":{}}`:             "version 0",
		`{"version":1,"offsets":[{"group":"g","topic":" t","broker":"b","queue":0,"offset":1}]}`: `topic name " t"`,
		`{"version":1,"offsets":[{"group":"g","topic":"t","broker":"b ","queue":0,"offset":1}]}`: "spaces around it",
		`{"version":1}`: `"offsets" is missing`,
		`{"version":1,"offsets":[{` + queue + `}]}`:                                       "entry 1: group, topic",
		`{"version":1,"offsets":[{` + queue + `,"offset":-1}]}`:                           "negative",
		`{"version":1,"offsets":[{` + queue + `,"offset":1.5}]}`:                          "line 1",
		`{"version":1,"offsets":[{` + queue + `,"offset":1},{` + queue + `,"offset":2}]}`: "listed twice",
	} {
		path := filepath.Join(t.TempDir(), "offsets.json")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Read(path)
		assert.ErrorContains(t, err, cause, content)
		assert.ErrorContains(t, Update(t.Context(), path, fixtureOffsets()), cause, content)
		kept, _ := os.ReadFile(path)
		assert.Equal(t, content, string(kept))
	}
}

func TestFailedWriteLeavesTheOldOffsets(t *testing.T) {
	t.Parallel()
	path, key := filepath.Join(t.TempDir(), "offsets.json"), Key{"g", "t", "b", 0}
	require.NoError(t, Update(t.Context(), path, Offsets{key: 1}))
	require.ErrorContains(t, Update(t.Context(), path, Offsets{key: -1}), "negative")
	require.NoError(t, os.Mkdir(path+".tmp", 0o700))
	require.Error(t, Update(t.Context(), path, Offsets{key: 2}))

	got, err := Read(path)
	require.NoError(t, err)
	assert.Equal(t, Offsets{key: 1}, got)
}

func TestConcurrentWritersKeepEachOthersOffsets(t *testing.T) {
	t.Parallel()
	path, want := filepath.Join(t.TempDir(), "offsets.json"), Offsets{}
	var writers sync.WaitGroup
	for queue := range 8 {
		key := Key{"g", "t", "b", queue}
		want[key] = int64(queue)
		writers.Go(func() { assert.NoError(t, Update(t.Context(), path, Offsets{key: int64(queue)})) })
	}
	writers.Wait()
	got, err := Read(path)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func FuzzDecode(f *testing.F) {
	seed, err := os.ReadFile(fixture)
	require.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"version":1,"offsets":[null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		offsets, err := decode(data)
		if err != nil {
			return
		}
		encoded, err := encode(offsets)
		require.NoError(t, err)
		again, err := decode(encoded)
		require.NoError(t, err)
		require.Equal(t, offsets, again)
	})
}
