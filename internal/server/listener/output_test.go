package listener

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOutputLeavesInOrderAndEachLoanIsGivenBackOnceWritten(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{1})
	random, pool := rand.New(source), new(bufferPool)
	for range 20 {
		out := outgoing{pool: pool}
		var want, got []byte
		lent := 0
		for range random.IntN(30) {
			data := make([]byte, 1+random.IntN(1<<random.IntN(21)))
			_, _ = source.Read(data)
			want = append(want, data...)
			if random.IntN(4) > 0 {
				tail := out.makeRoom(pool, len(data))
				*tail = append(*tail, data...)
				require.LessOrEqual(t, cap(*tail), max(writeSize, 2*len(*tail)))
				continue
			}
			end := len(want)
			lent++
			before := out.makeRoom(pool, 1)
			out.output = output{loans: append(out.loans, loan{before, data, func() {
				require.GreaterOrEqual(t, len(got), end)
				lent--
			}})}
		}
		for pieces := out.next(nil); len(pieces) > 0; pieces = out.next(nil) {
			write := bytes.Join(pieces, nil)
			require.Len(t, write, min(writeSize, len(want)-len(got)))
			got = append(got, write...)
		}
		require.True(t, bytes.Equal(want, got))
		require.Zero(t, lent)
	}
}
