package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSizerFollowsSendsAndRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{Retention: Retention{MaxAge: time.Hour}})
	var sizer Sizer
	measure := func() TopicSize {
		topics, err := sizer.Topics(t.Context(), r.Store)
		require.NoError(t, err)
		return topics[orders.Topic]
	}
	first := r.sendMany(orders, 100)
	entrySize := first[1].Offset - first[0].Offset
	require.Equal(t, TopicSize{100, 100 * entrySize}, measure())

	r.advance(40 * time.Minute)
	require.NoError(t, r.Retain())
	r.sendMany(orders, 50)
	require.NoError(t, r.Checkpoint())
	require.Equal(t, TopicSize{150, 150 * entrySize}, measure())

	r.advance(21 * time.Minute)
	require.NoError(t, r.Retain())
	require.Equal(t, TopicSize{50, 50 * entrySize}, measure())
}
