package producer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAKeysBatchIsWhatTheLinkCarriesInTime(t *testing.T) {
	var p DefaultProducer
	p.settings, _ = newSettings(nil)
	require.Equal(t, 50_000, p.roomAfter(1000, 20*time.Millisecond))
	require.Equal(t, 25_000, p.roomAfter(50_000, 2*time.Second))
	require.Equal(t, maxBatchSize, p.roomAfter(1000, 0))
}
