package main

import (
	"io"

	"github.com/sirupsen/logrus"
)

// newLogger has no colours, because with them logrus prints a message's control characters as they are.
func newLogger(out io.Writer, level logrus.Level, timestamps bool) *logrus.Logger {
	log := logrus.New()
	log.SetOutput(out)
	log.SetLevel(level)
	log.SetFormatter(&logrus.TextFormatter{DisableColors: true, DisableTimestamp: !timestamps})
	return log
}
