// Package logging makes the loggers that the logging options of the public packages stand for.
package logging

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"
)

// Default returns a new logger that writes warnings to standard error.
func Default() *logrus.Logger {
	logger := logrus.New()
	logger.SetLevel(logrus.WarnLevel)
	return logger
}

// slogBridge is a logrus hook and formatter that hands every entry to slog.
type slogBridge struct{ handler slog.Handler }

// ToSlog returns a logger that writes to target, or to slog's default if that is nil.
func ToSlog(target *slog.Logger) *logrus.Logger {
	bridge := slogBridge{cmp.Or(target, slog.Default()).Handler()}
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	logger.SetFormatter(bridge)
	logger.SetLevel(logrus.DebugLevel) // The handler decides, and may change its mind.
	logger.AddHook(bridge)
	return logger
}

func (slogBridge) Levels() []logrus.Level               { return logrus.AllLevels }
func (slogBridge) Format(*logrus.Entry) ([]byte, error) { return nil, nil }

func (b slogBridge) Fire(entry *logrus.Entry) error {
	level := slog.LevelError
	switch entry.Level {
	case logrus.WarnLevel:
		level = slog.LevelWarn
	case logrus.InfoLevel:
		level = slog.LevelInfo
	case logrus.DebugLevel, logrus.TraceLevel:
		level = slog.LevelDebug
	}
	ctx := context.Background()
	if !b.handler.Enabled(ctx, level) {
		return nil
	}
	record := slog.NewRecord(entry.Time, level, entry.Message, 0)
	for _, key := range slices.Sorted(maps.Keys(entry.Data)) {
		record.Add(key, entry.Data[key])
	}
	return b.handler.Handle(ctx, record)
}
