package config

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rocketmqgo/rocketmq-go/internal/syncx"
)

// watchInterval is the time between looks at the files. A change is taken once it has stood for as long,
// so that neither a file that is half written nor half of a key pair counts.
const watchInterval = 500 * time.Millisecond

// Watch keeps something up to date with the files that it is loaded from.
type Watch struct {
	paths  []string
	load   func() error
	loaded []os.FileInfo
}

// NewWatch calls load for the first time. A load that fails must leave everything as it was.
func NewWatch(load func() error, paths ...string) (*Watch, error) {
	w := &Watch{paths: paths, load: load}
	w.loaded = w.look()
	return w, load()
}

// Run calls load after each change, until ctx ends. what names the contents in the log.
func (w *Watch) Run(ctx context.Context, log logrus.FieldLogger, what string) {
	var complaint string
	for before := w.loaded; syncx.Sleep(ctx, watchInterval) == nil; {
		now := w.look()
		settled := sameFiles(now, before)
		before = now
		if !settled || complaint == "" && sameFiles(now, w.loaded) {
			continue
		}
		switch err := w.load(); {
		case err == nil:
			w.loaded, complaint = now, ""
			log.Infof("the %s are reloaded", what)
		case err.Error() != complaint:
			complaint = err.Error()
			log.WithError(err).Errorf("the %s have changed and cannot be loaded, so the old ones stay in force", what)
		}
	}
}

// look gives nil for a file that is not there.
func (w *Watch) look() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		infos[i], _ = os.Stat(path)
	}
	return infos
}

func sameFiles(these, those []os.FileInfo) bool {
	return slices.EqualFunc(these, those, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}
