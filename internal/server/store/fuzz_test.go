package store

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Whatever Add accepts, the store reads in place as the protocol does.
func FuzzRecord(f *testing.F) {
	f.Add(message(orders, "body", protocol.PropTag, "paid"))
	f.Add(message(QueueID{Topic: string(make([]byte, 200))}, ""))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := (&Entry{Record: data}).validate(); err != nil || len(data) == 0 {
			return
		}
		stamped := record(slices.Clone(data))
		stamped.stamp(1, 2, 3)
		want := decode(t, stamped)[0]
		topic, properties := stamped.split()
		require.Equal(t, []string{string(want.Topic), string(want.Properties)}, []string{string(topic), string(properties)})
		require.Equal(t, []int64{1, 2, 3}, []int64{want.QueueOffset, want.LogOffset, want.StoreTime})
	})
}

func FuzzState(f *testing.F) {
	q := queue{id: orders, born: 1, min: 2, tailAt: 40, files: []indexFile{{}}, tail: []slot{{1, 2, 3, -4}}}
	seed := state{1, 2, []segmentFacts{{1, 2, 3, 4}}, []queue{q}, []carriedCopy{{1, 2}}, map[MachineID]Snapshot{1: InOnePiece(func() []byte { return []byte{2} })}}
	f.Add(seed.encode()[stateHeaderSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		data := slices.Concat((&state{}).encode()[:stateHeaderSize], body)
		putUint32(data[8:], checksum(formatVersion, body))
		st, err := decodeState("state", data, &index{})
		if err != nil {
			require.True(t, isDamage(err))
			return
		}
		again, err := decodeState("state", st.encode(), &index{})
		require.NoError(t, err)
		require.Equal(t, st.encode(), again.encode())
		st.machines, again.machines = nil, nil // functions do not compare
		require.Equal(t, st, again)
	})
}

// Any bytes after the synced end of the log are a torn tail.
func FuzzTornTail(f *testing.F) {
	f.Add(make([]byte, 100))
	f.Add(appendEntry(nil, &Entry{Record: message(orders, "unsealed")}, flagQueued, 0))
	f.Fuzz(func(t *testing.T, tail []byte) {
		r := newRig(t, Options{SyncFlush: true})
		r.sendMany(orders, 2)
		r.Abandon()
		g := r.log.active()
		r.edit(g.path, func(f vfs.File) error {
			_, err := f.WriteAt(tail, g.position(g.end.Load()))
			return err
		})
		require.NoError(t, r.open())
		require.Equal(t, numbered(0, 2), r.bodies(orders))
		require.EqualValues(t, len(tail), r.Stats().CutBytes)
	})
}
