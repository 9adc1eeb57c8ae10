package admin

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSpansAgreeWithAMarkPerLetter(t *testing.T) {
	const from, to = 10, 60
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		all, model := spans{{from: from, to: to, state: LetterOpen}}, map[int64]span{}
		for range 100 {
			offset, mark := random.Int64N(to+10), span{state: LetterStates()[1+random.IntN(2)], markedAt: time.UnixMilli(random.Int64N(2))}
			all, model[offset] = all.with(offset, mark.state, mark.markedAt), mark
		}
		next := int64(from)
		for _, s := range all {
			require.Equal(t, next, s.from)
			for ; next < s.to; next++ {
				want, marked := model[next]
				if !marked {
					want.state = LetterOpen
				}
				require.Equal(t, want, span{state: s.state, markedAt: s.markedAt})
			}
		}
		require.EqualValues(t, to, next)
	}
}
