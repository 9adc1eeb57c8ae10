package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

func TestStoreCommands(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expect := func(status int, want string, args ...string) {
		t.Helper()
		var out strings.Builder
		assert.Equal(t, status, run(t.Context(), append([]string{"store"}, args...), nil, &out, &out), args)
		assert.Regexp(t, want, out.String(), args)
	}
	expect(1, "is not a broker's data directory", "verify", dir)
	expect(1, "absent", "du", filepath.Join(dir, "absent"))
	expect(1, "not both", "du", dir, "--data", dir)
	expect(1, "unknown command", "verfy")

	s, err := store.Open(store.Options{Dir: dir})
	require.NoError(t, err)
	defer s.Close()
	for _, body := range []string{"first", "second", strings.Repeat("x", 2000)} {
		record := protocol.Record{Topic: []byte("orders"), Body: []byte(body)}
		_, err := s.Commit(t.Context(), store.Entry{Record: record.Append(nil)})
		require.NoError(t, err)
	}
	expect(0, `(?s)commit log +1 +2\.4 KiB.*orders +1 +3 +2\.4 KiB`, "du", dir)
	expect(0, `"topic": "orders",\s+"queues": 1,\s+"messages": 3`, "du", "--data", dir, "--json")
	expect(1, "in use by another process", "verify", dir)
	require.NoError(t, s.Close())
	expect(0, "queued messages: 3.*\nThe store is intact", "verify", dir)

	segment := filepath.Join(dir, "commitlog", "00000000000000000000.log")
	data, err := os.ReadFile(segment)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(segment, bytes.Replace(data, []byte("second"), []byte("SECOND"), 1), 0o600))
	expect(1, `0\.log is damaged at offset 166`, "verify", dir)
	expect(1, `(?s)"messages": 2,.*"damage": \[\s+".*offset 166`, "verify", dir, "--json")
	expect(1, "add --yes", "salvage", dir)
	expect(0, "Gave up 151 B at offset 166", "salvage", dir, "-y")
	expect(0, "queued messages: 2.*\nThe store is intact", "verify", dir)
}
