package remoting

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPendingCallsActAsAMapThroughGrowthAndWrapping(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pending := pendingCalls{last: math.MaxInt32 - 500}
	var model []*call
	for range 5000 {
		if len(model) == 0 || random.IntN(5) < 3 {
			k := &call{opaque: pending.next()}
			require.GreaterOrEqual(t, k.opaque, int32(0))
			require.Nil(t, pending.find(k.opaque))
			pending.add(k)
			model = append(model, k)
			continue
		}
		i := random.IntN(len(model))
		k := model[i]
		require.Nil(t, pending.take(k.opaque^1<<30), "another number of the same slot")
		require.Same(t, k, pending.take(k.opaque))
		require.Nil(t, pending.take(k.opaque))
		model[i], model = model[len(model)-1], model[:len(model)-1]
	}
	var left []*call
	for k := range pending.all {
		left = append(left, k)
	}
	require.ElementsMatch(t, model, left)
}
