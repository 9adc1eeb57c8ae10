package main

import (
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
)

func TestALogMessageCannotActOnTheTerminal(t *testing.T) {
	var out strings.Builder
	log := newLogger(&out, logrus.WarnLevel, false)
	log.Formatter.(*logrus.TextFormatter).ForceColors = true // as on a terminal
	log.Warn("a\x1b[2J\nb")
	assert.Equal(t, `level=warning msg="a\x1b[2J\nb"`+"\n", out.String())
}
