package timespec

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFormNamesTheSameMoment(t *testing.T) {
	now := time.Date(2026, 3, 3, 8, 0, 0, 0, time.FixedZone("", 8*3600))
	for _, text := range []string{"2026-03-01T00:00:00Z", "2026-03-01 08:00:00+08:00", "2026-03-01 08:00:00.000", "2026-03-01 08:00", "20260301080000", "1772323200000", "48h", "-48h", "2d", " 2d ago"} {
		got, err := Parse(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, "2026-03-01T00:00:00Z", got.UTC().Format(time.RFC3339), text)
	}
}

func TestAnAmbiguousTimeIsRefused(t *testing.T) {
	for _, text := range []string{"", "0", "1772323200", "20260301", "202603010800", "20261301080000", "2026-03-01", "01/02/2026", "--1h"} {
		_, err := Parse(text, time.Now())
		assert.ErrorContains(t, err, `"`+text+`"`)
	}
}
