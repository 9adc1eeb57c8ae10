package cursor

import (
	"flag"
	"maps"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
)

func TestOffsetNeverPassesUnfinishedWork(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		type place struct {
			batch *Batch
			index int
		}
		end := rapid.Int64Range(0, 9).Draw(t, "start")
		q := &Queue{window: newWindow(end)}
		buffered := map[int64]place{} // by offset
		var handedOut []int64
		pick := func(t *rapid.T) (int64, place) {
			if len(buffered) == 0 {
				t.Skip()
			}
			offset := rapid.SampledFrom(slices.Sorted(maps.Keys(buffered))).Draw(t, "which")
			defer delete(buffered, offset)
			return offset, buffered[offset]
		}
		t.Repeat(map[string]func(*rapid.T){
			"pull": func(t *rapid.T) {
				var pulled []rocketmq.Delivery
				for _, matches := range rapid.SliceOfN(rapid.Bool(), 0, 6).Draw(t, "matches") {
					if matches {
						pulled = append(pulled, rocketmq.Delivery{Offset: end, Message: rocketmq.Message{Body: make([]byte, 3)}})
					}
					end++
				}
				batch := q.window.add(q, pulled, end)
				for i, d := range pulled {
					buffered[d.Offset] = place{batch, i}
				}
			},
			"finish": func(t *rapid.T) {
				_, p := pick(t)
				p.batch.Done(p.index)
			},
			"hand out": func(t *rapid.T) {
				offset, p := pick(t)
				got, next := p.batch.HandOut(nil, p.index, 1)
				require.Equal(t, []int64{offset, int64(p.index + 1)}, []int64{got[0].Offset, int64(next)})
				handedOut = append(handedOut, offset)
			},
			"come back": func(*rapid.T) {
				q.FinishHandedOut()
				handedOut = nil
			},
			"": func(t *rapid.T) {
				sizes := map[*Batch]int{}
				for _, p := range buffered {
					sizes[p.batch] = 3 * p.batch.Len()
				}
				bytes := 0
				for _, size := range sizes {
					bytes += size
				}
				require.Equal(t, slices.Min(slices.Concat(slices.Collect(maps.Keys(buffered)), handedOut, []int64{end})), q.Offset())
				require.Equal(t, []int{len(buffered), bytes}, []int{q.window.unfinished, q.window.bytes})
			},
		})
	})
}

func TestAFinishedPullIsNotKept(t *testing.T) {
	q := &Queue{window: newWindow(0)}
	pulled := make([]rocketmq.Delivery, 1)
	memory := weak.Make(&pulled[0])
	q.window.add(q, pulled, 1).Done(0)
	runtime.GC()
	require.Nil(t, memory.Value())
	require.EqualValues(t, 1, q.Offset())
}
