package store

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// The logdirs file lists, one a line, every directory besides the default that
// may hold segments. With it the offline tools need no configuration, and a
// directory can leave the configuration while its segments expire. Paths inside
// the data directory are relative, so that it can be moved.

// knownLogDirs returns the default directory and the listed ones.
func (c *core) knownLogDirs() ([]string, error) {
	data, err := c.files.readAll(c.path(logDirsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dirs := []string{c.path(logDirName)}
	for line := range strings.Lines(string(data)) {
		dir := filepath.Clean(strings.TrimRight(line, "\r\n"))
		if !filepath.IsAbs(dir) {
			dir = c.path(dir)
		}
		if dir != c.home || strings.TrimSpace(line) != "" {
			dirs = union(dirs, dir)
		}
	}
	return dirs, nil
}

func (c *core) saveLogDirs(dirs []string) error {
	var text strings.Builder
	for _, dir := range dirs[1:] {
		if relative, err := filepath.Rel(c.home, dir); err == nil && filepath.IsLocal(relative) {
			dir = relative
		}
		text.WriteString(dir + "\n")
	}
	return c.files.replace(c.path(logDirsName), []byte(text.String()))
}

// absolute cleans the directories, so that they can be compared.
func (o *Options) absolute() (err error) {
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	var dirs []string
	for _, dir := range o.LogDirs {
		if dir == "" || strings.ContainsAny(dir, "\r\n") {
			return fmt.Errorf("%q cannot be a commit log directory", dir)
		}
		if dir, err = filepath.Abs(dir); err != nil {
			return err
		}
		dirs = union(dirs, dir)
	}
	o.LogDirs = dirs
	return nil
}

func union(dirs []string, more ...string) []string {
	dirs = slices.Clip(dirs)
	for _, dir := range more {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
