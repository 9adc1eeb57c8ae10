package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/rocketmqgo/rocketmq-go/internal/server/store/vfs"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/memfs"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

const patience = 30 * time.Second

var (
	orders       = QueueID{"orders", 0}
	errInjected  = errors.New("injected fault")
	errNotParked = errors.New("not parked")
)

// parking is a machine like the broker's timers. "+name" pins the entry's
// message under a name, and "-name" releases it.
type parking struct {
	mu      sync.Mutex
	Handles map[string]int64
	// Applied counts changes, so that one applied twice or never is noticed.
	Applied int
}

func (p *parking) Apply(a Applied) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(a.Data) == 0 {
		return errors.New("empty change")
	}
	switch name := string(a.Data[1:]); a.Data[0] {
	case '+':
		p.Handles[name] = a.Offset
	case '-':
		delete(p.Handles, name)
	default:
		return fmt.Errorf("unknown change %q", a.Data)
	}
	p.Applied++
	return nil
}

func (p *parking) Snapshot() Snapshot {
	data, _ := json.Marshal(p)
	return InOnePiece(func() []byte { return data })
}

func (p *parking) Restore(snapshot []byte) error { return json.Unmarshal(snapshot, p) }

func (p *parking) Pinned(before int64) (handles []int64) {
	for _, handle := range p.all() {
		if handle < before {
			handles = append(handles, handle)
		}
	}
	return handles
}

func (p *parking) all() map[string]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.Handles)
}

// rig is a store with a parking machine and a clock that tests move.
type rig struct {
	*Store
	t       testing.TB
	options Options
	mem     *memfs.Mem
	parking *parking
	clock   *atomic.Int64
}

// newRig opens a store in memory, unless opts name a directory.
func newRig(t testing.TB, opts Options) *rig {
	r := &rig{t: t, options: opts, clock: atomic.NewInt64(1_700_000_000_000)}
	r.options.Now = func() time.Time { return time.UnixMilli(r.clock.Load()) }
	if opts.FlushInterval == 0 {
		r.options.FlushInterval = time.Hour
	}
	if opts.Dir == "" {
		r.options.Dir, r.mem = memPath("data"), memfs.NewMem()
	}
	require.NoError(t, r.open())
	t.Cleanup(r.shut)
	return r
}

func memPath(name string) string {
	path, _ := filepath.Abs("/" + name)
	return path
}

func (r *rig) open() (err error) {
	r.parking = &parking{Handles: map[string]int64{}}
	r.options.Machines = map[MachineID]Machine{MachineTimers: r.parking}
	if r.mem != nil {
		r.options.FS = r.mem
	}
	r.Store, err = Open(r.options)
	return err
}

func (r *rig) shut() {
	if r.Store != nil {
		r.Close()
	}
}

func (r *rig) restart() {
	require.NoError(r.t, r.Close())
	require.NoError(r.t, r.open())
}

// continueOn abandons the store, and opens what a crash left of its files.
func (r *rig) continueOn(survivor *memfs.Mem) error {
	r.shut()
	r.mem = survivor
	return r.open()
}

func (r *rig) advance(d time.Duration) { r.clock.Add(d.Milliseconds()) }

// message builds a record. properties are names and values in turn.
func message(q QueueID, body string, properties ...string) []byte {
	r := protocol.Record{QueueID: q.ID, Topic: []byte(q.Topic), Body: []byte(body), BornHost: netip.MustParseAddrPort("127.0.0.1:1")}
	for i := 0; i < len(properties); i += 2 {
		r.Properties = protocol.AppendProperty(r.Properties, properties[i], properties[i+1])
	}
	return r.Append(nil)
}

func parkEntry(name string) Entry {
	return Entry{Record: message(orders, name), Parked: true, Changes: []Change{{MachineTimers, []byte("+" + name)}}}
}

// fireEntry queues a parked message and releases it, at most once.
func (r *rig) fireEntry(name string) Entry {
	machine := r.parking
	return Entry{
		Record:  message(orders, name),
		Changes: []Change{{MachineTimers, []byte("-" + name)}},
		Guard: Guard{Key: name, Check: func() error {
			if _, parked := machine.all()[name]; !parked {
				return errNotParked
			}
			return nil
		}},
	}
}

func (r *rig) commit(e Entry) Result {
	r.t.Helper()
	result, err := r.Commit(r.t.Context(), e)
	require.NoError(r.t, err)
	return result
}

func (r *rig) trySend(q QueueID, body string) error {
	_, err := r.Commit(r.t.Context(), Entry{Record: message(q, body)})
	return err
}

func (r *rig) send(q QueueID, body string, properties ...string) Result {
	r.t.Helper()
	return r.commit(Entry{Record: message(q, body, properties...)})
}

// sendMany sends n messages whose bodies name their queue offsets.
func (r *rig) sendMany(q QueueID, n int) (results []Result) {
	for range n {
		body := numberedBody(r.Bounds(q).Max)
		results = append(results, r.send(q, body, protocol.PropKeys, body))
	}
	return results
}

func numberedBody(offset int64) string { return fmt.Sprintf("m%06d", offset) }

func numbered(from, to int64) (bodies []string) {
	for offset := from; offset < to; offset++ {
		bodies = append(bodies, numberedBody(offset))
	}
	return bodies
}

func decode(t testing.TB, data []byte) (records []protocol.Record) {
	for len(data) > 0 {
		var r protocol.Record
		var err error
		if data, err = r.Decode(data); err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	return records
}

func bodiesOf(t testing.TB, data ...[]byte) (bodies []string) {
	for _, records := range data {
		for _, r := range decode(t, records) {
			bodies = append(bodies, string(r.Body))
		}
	}
	return bodies
}

// bodies reads a whole queue.
func (r *rig) bodies(q QueueID) (bodies []string) {
	r.t.Helper()
	for bounds := r.Bounds(q); bounds.Min < bounds.Max; {
		got, err := r.Read(nil, ReadRequest{Queue: q, Offset: bounds.Min})
		require.NoError(r.t, err)
		bodies, bounds.Min = append(bodies, bodiesOf(r.t, got.Records)...), got.Next
	}
	return bodies
}

func (r *rig) lookup(handle int64) string {
	r.t.Helper()
	data, err := r.Lookup(nil, handle)
	require.NoError(r.t, err)
	return bodiesOf(r.t, data)[0]
}

func (r *rig) query(q KeyQuery) []string {
	r.t.Helper()
	found, err := r.Query(r.t.Context(), q)
	require.NoError(r.t, err)
	return bodiesOf(r.t, found...)
}

func (r *rig) indexKeys() {
	require.NoError(r.t, r.flush(false))
	require.NoError(r.t, r.keys.catchUp(r.t.Context(), r.committed.Load()))
}

// paths lists a directory of the store, without its lock.
func (r *rig) paths(dir string) (paths []string) {
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(r.options.Dir, dir)
	}
	names, err := r.mem.List(dir)
	require.NoError(r.t, err)
	for _, name := range names {
		if name != lockName {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func (r *rig) edit(path string, change func(f vfs.File) error) {
	f, err := r.mem.Open(path, vfs.Write)
	require.NoError(r.t, err)
	require.NoError(r.t, errors.Join(change(f), f.Close()))
}

func (r *rig) flipByte(path string, at int64) {
	r.edit(path, func(f vfs.File) error {
		b := make([]byte, 1)
		_, err := f.ReadAt(b, at)
		b[0] ^= 0x40
		_, writeErr := f.WriteAt(b, at)
		return errors.Join(err, writeErr)
	})
}

// damageEntry spoils the entry at a log offset and returns its place.
func (r *rig) damageEntry(offset int64) (path string, position int64) {
	g := r.log.segmentAt(offset)
	r.flipByte(g.path, g.position(offset)+headerSize+20)
	return g.path, g.position(offset)
}

// failLog makes calls of one kind on segments fail.
func (r *rig) failLog(ops ...memfs.Op) {
	r.mem.SetFault(func(op memfs.Op, path string) error {
		for _, failing := range ops {
			if op == failing && strings.HasSuffix(path, segmentSuffix) {
				return errInjected
			}
		}
		return nil
	})
}

// holdSyncs blocks syncs of the log until the returned function is called.
func (r *rig) holdSyncs() (release func()) {
	gate := make(chan struct{})
	r.mem.SetFault(func(op memfs.Op, path string) error {
		if op == memfs.OpSync && strings.HasSuffix(path, segmentSuffix) {
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	r.t.Cleanup(release)
	return release
}

// appendLater appends entries and returns a function that waits for the batch.
func (r *rig) appendLater(entries ...Entry) (wait func() *Batch) {
	b, done := new(Batch), make(chan struct{})
	for _, e := range entries {
		b.Add(e)
	}
	r.Append(b, func() { close(done) })
	return func() *Batch {
		<-done
		return b
	}
}

func requireDamage(t testing.TB, err error, path string, position int64) {
	t.Helper()
	var damage *DamageError
	require.ErrorAs(t, err, &damage)
	require.Equal(t, path, damage.File)
	require.Equal(t, position, damage.Position)
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, patience, time.Millisecond)
}
