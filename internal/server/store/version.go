package store

import (
	"errors"
	"fmt"
	"io/fs"
)

// The version file speaks for the whole directory, and so for the files that have no version of their own.
// A directory without an intact one is of format 1, which therefore need not sync it.
const (
	versionName = "format"
	versionLine = "RMQ store %d\n"
)

// checkVersion must come before anything else is read or changed. It reports whether the file is there and intact.
func (c *core) checkVersion() (marked bool, err error) {
	path := c.path(versionName)
	data, err := c.files.readAll(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var version int
	if _, malformed := fmt.Sscanf(string(data), versionLine, &version); malformed == nil && version > formatVersion {
		return false, fmt.Errorf("%w: %s gives format %d, and this version reads %d", ErrNewerFormat, path, version, formatVersion)
	}
	return version == formatVersion, nil
}

// markVersion is left to checkpoints, so that an empty store writes nothing.
func (c *core) markVersion() error {
	if marked, err := c.checkVersion(); marked || err != nil {
		return err
	}
	return c.files.writeAt(c.path(versionName), fmt.Appendf(nil, versionLine, formatVersion), 0, false)
}
