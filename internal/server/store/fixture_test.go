package store

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

var newFixture = flag.String("new-fixture", "", "write a store of the current format to this `directory`")

// writeFixture leaves every kind of file and entry, and a tail to replay.
func writeFixture(t *testing.T, dir string) {
	r := newRig(t, Options{Dir: dir, SegmentSize: 4000, SyncFlush: true, Retention: Retention{MaxAge: time.Hour}})
	r.commit(parkEntry("carried"))
	r.sendMany(orders, 3)
	r.advance(2 * time.Hour)
	require.NoError(t, r.Retain())
	r.sendMany(orders, 35)
	r.send(QueueID{"quiet", 2}, "tagged", protocol.PropTag, "paid")
	r.sendMany(QueueID{"deleted", 0}, 1)
	r.indexKeys()
	require.NoError(t, r.Checkpoint())
	r.commit(Entry{Drop: &Drop{Topic: "deleted"}, Changes: []Change{{MachineTimers, []byte("-nothing")}}})
	r.commit(parkEntry("tail"))
	r.sendMany(orders, 2)
	r.Abandon()
}

// Every later version must open these stores. Add fixtures; never change one.
func TestStoredFixturesOpen(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, *newFixture)
	}
	fixtures, err := filepath.Glob("testdata/format*")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		for _, withoutIndex := range []bool{false, true} {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
			report, err := Verify(t.Context(), Options{Dir: dir})
			require.NoError(t, err)
			require.Empty(t, append(report.Damage, report.Rebuildable...))
			if withoutIndex {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, indexDirName)))
			}

			r := newRig(t, Options{Dir: dir, Ephemeral: true})
			assert.Equal(t, []string{"orders", "quiet"}, r.Topics())
			assert.Equal(t, numbered(3, 40), r.bodies(orders))
			assert.Equal(t, numbered(4, 5), r.query(KeyQuery{Topic: "orders", Key: numberedBody(4)}))
			assert.Equal(t, "carried", r.lookup(0))
			assert.Equal(t, "tail", r.lookup(r.parking.all()["tail"]))
			assert.Equal(t, 3, r.parking.Applied)
			tagged, err := r.Read(nil, ReadRequest{Queue: QueueID{"quiet", 2}, TagHashes: []int32{protocol.JavaHash("paid")}})
			require.NoError(t, err)
			assert.Equal(t, []string{"tagged"}, bodiesOf(t, tagged.Records))
			assert.Zero(t, r.Stats().IndexRepairs)
		}
	}
}
