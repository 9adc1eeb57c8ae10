package producer

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePeakIsRememberedForAWhile(t *testing.T) {
	var c concurrency
	for range 64 {
		c.join()
	}
	c.leave(62)
	for range 2*peakMemory - 1 {
		c.noteRequest()
		assert.False(t, c.isHalf(31))
		assert.True(t, c.isHalf(32))
	}
	c.noteRequest()
	assert.True(t, c.isHalf(1))
}
