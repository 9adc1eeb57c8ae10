package namesrv

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
)

const (
	kvFormat = 1
	// maxKVBytes bounds the whole table, as it is stored.
	maxKVBytes = 1 << 20
)

// kvState is never changed once it is published, so readers do not wait for the disk.
type kvState struct {
	Format     int                          `json:"format"`
	Namespaces map[string]map[string]string `json:"namespaces"`
}

// kvTable is the settings that administrators keep in a NameServer, by namespace and key.
type kvTable struct {
	file    string
	writing sync.Mutex
	state   atomic.Pointer[kvState]
}

func openKV(file string) (*kvTable, error) {
	t, state := &kvTable{file: file}, &kvState{Format: kvFormat}
	t.state.Store(state)
	if file == "" {
		return t, nil
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return t, nil
	}
	if err == nil {
		state.Format = 0
		err = json.Unmarshal(data, state)
	}
	if state.Format > kvFormat || err == nil && state.Format != kvFormat {
		err = fmt.Errorf("its format is %d, and this version reads %d", state.Format, kvFormat)
	}
	if err != nil {
		return nil, fmt.Errorf("read the NameServer's key-value table %s: %w", file, err)
	}
	return t, nil
}

// namespace returns a map that must not be changed.
func (t *kvTable) namespace(name string) map[string]string { return t.state.Load().Namespaces[name] }

// set stores a value, or removes the key if value is empty. Nothing changes unless it is on disk.
func (t *kvTable) set(namespace, key, value string) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	next := &kvState{Format: kvFormat, Namespaces: make(map[string]map[string]string)}
	maps.Copy(next.Namespaces, t.state.Load().Namespaces)
	entries := make(map[string]string)
	maps.Copy(entries, next.Namespaces[namespace])
	entries[key], next.Namespaces[namespace] = value, entries
	if value == "" {
		delete(entries, key)
	}
	if len(entries) == 0 {
		delete(next.Namespaces, namespace)
	}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if len(data) > maxKVBytes {
		return fmt.Errorf("the key-value table would pass its limit of %d bytes", maxKVBytes)
	}
	if t.file != "" {
		if err := replaceFile(t.file, data); err != nil {
			return fmt.Errorf("store the key-value table: %w", err)
		}
	}
	t.state.Store(next)
	return nil
}

func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return vfs.OS{}.SyncDir(filepath.Dir(path))
}
