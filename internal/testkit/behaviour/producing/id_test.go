package producing

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/producer"
)

func TestAGivenIDArrivesEachTimeButIsNotForwarded(t *testing.T) {
	s := newScene(t)
	id := producer.NewID()
	for range 2 {
		result, err := s.producer.Send(s.ctx, s.message("m"), producer.WithID(id))
		require.NoError(t, err)
		require.Equal(t, id, result.ID)
	}
	copies := s.stored(2)
	require.Equal(t, []string{id, id}, []string{copies[0].ID, copies[1].ID})
	require.NotEqual(t, id, s.send(&copies[0].Message).ID)
}
