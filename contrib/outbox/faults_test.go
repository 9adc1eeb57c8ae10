//go:build linux

package outbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rocketmq "github.com/rocketmqgo/rocketmq-go"
	"github.com/rocketmqgo/rocketmq-go/consumer"
	"github.com/rocketmqgo/rocketmq-go/contrib/outbox"
	"github.com/rocketmqgo/rocketmq-go/internal/testkit/testbed"
	"github.com/rocketmqgo/rocketmq-go/producer"
)

// relayVariable holds a relayConfig, and turns the test program into a relay.
const relayVariable = "OUTBOX_TEST_RELAY"

type relayConfig struct {
	Source     source
	NameServer string
	// Signal is what the relay sends itself once the broker has stored so many messages, which it has then not recorded.
	Signal syscall.Signal
	After  int64
}

func relayInThisProcess(text string) error {
	var config relayConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	db, err := sql.Open(config.Source.Driver, config.Source.Name)
	if err != nil {
		return err
	}
	box, err := outbox.New(db, config.Source.Dialect, outbox.WithLeaseTime(shortLease))
	if err != nil {
		return err
	}
	client, err := rocketmq.NewClient(config.NameServer)
	if err != nil {
		return err
	}
	p, err := producer.New(client)
	if err != nil {
		return err
	}
	var sent atomic.Int64
	return box.Relay(context.Background(), sendFunc(func(ctx context.Context, m *rocketmq.Message, options ...producer.SendOption) (producer.Result, error) {
		result, err := p.Send(ctx, m, options...)
		if err == nil && sent.Add(1) == config.After {
			err = syscall.Kill(os.Getpid(), config.Signal)
		}
		return result, err
	}))
}

func relayProcess(ctx context.Context, t testing.TB, config relayConfig) *exec.Cmd {
	text, err := json.Marshal(config)
	assert.NoError(t, err)
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), relayVariable+"="+string(text)), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

const accounts = 12

// workload has eight writers raise the versions of accounts and announce each, and a consumer apply what they announce.
type workload struct {
	*scene
	topic     string
	committed atomic.Int64
	repeats   atomic.Int64
	writers   sync.WaitGroup
	stopping  atomic.Bool
}

func startWorkload(t *testing.T, s *scene, bed *testbed.Bed) *workload {
	w := &workload{scene: s, topic: bed.Topic(t, 4)}
	for _, table := range []string{"accounts", "copies"} {
		s.exec("CREATE TABLE " + table + " (id INTEGER PRIMARY KEY, version INTEGER NOT NULL, faults INTEGER NOT NULL)")
		for id := range accounts {
			s.exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 0, 0)", table, id))
		}
	}
	push, err := consumer.NewPush(bed.Client(t), bed.Group(t), consumer.WithStart(consumer.FromFirst()), consumer.WithOrderedByKey())
	require.NoError(t, err)
	require.NoError(t, push.Subscribe(w.topic, rocketmq.All(), func(ctx context.Context, d *rocketmq.Delivery) error {
		repeat := int64(1)
		defer func() { w.repeats.Add(repeat) }()
		return s.Once("copier", func(ctx context.Context, tx *sql.Tx, d *rocketmq.Delivery) error {
			repeat = 0
			_, err := tx.ExecContext(ctx, fmt.Sprintf(
				"UPDATE copies SET faults = faults + CASE WHEN version + 1 = %s THEN 0 ELSE 1 END, version = version + 1 WHERE id = %s", d.Body, d.ShardingKey))
			return err
		})(ctx, d)
	}))
	inBackground(t, push.Run)

	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		w.writers.Go(func() {
			for !w.stopping.Load() {
				if w.write(t.Context(), random) {
					w.committed.Add(1)
				}
				time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond) // This sets the load.
			}
		})
	}
	t.Cleanup(w.stopWriters)
	return w
}

// write reports whether it has surely committed. One in five rolls back, and some commit late.
func (w *workload) write(ctx context.Context, random *rand.Rand) bool {
	id, version, rollBack := random.IntN(accounts), 0, random.IntN(5) == 0
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return false
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, fmt.Sprint("UPDATE accounts SET version = version + 1 WHERE id = ", id)); err != nil {
		return false
	}
	if tx.QueryRowContext(ctx, fmt.Sprint("SELECT version FROM accounts WHERE id = ", id)).Scan(&version) != nil {
		return false
	}
	if w.Send(ctx, tx, &rocketmq.Message{Topic: w.topic, ShardingKey: strconv.Itoa(id), Body: []byte(strconv.Itoa(version))}) != nil {
		return false
	}
	if random.IntN(20) == 0 {
		time.Sleep(50 * time.Millisecond)
	}
	return !rollBack && tx.Commit() == nil
}

func (w *workload) stopWriters() {
	w.stopping.Store(true)
	w.writers.Wait()
}

func (w *workload) untilMoreCommits(count int64) {
	want := w.committed.Load() + count
	w.until("commits", func() bool { return w.committed.Load() >= want })
}

// verify stops the writers, and needs a relay that works.
func (w *workload) verify(bed *testbed.Bed) {
	w.stopWriters()
	w.untilEmpty()
	changes := w.number("SELECT SUM(version) FROM accounts")
	require.GreaterOrEqual(w.t, int64(changes), w.committed.Load())
	w.until("the consumer", func() bool { return w.number("SELECT SUM(version) FROM copies") >= changes })
	require.Zero(w.t, w.number("SELECT SUM(faults) FROM copies"), "changes were applied twice, out of order or though rolled back")
	require.Equal(w.t, accounts, w.number("SELECT COUNT(*) FROM accounts a JOIN copies c ON a.id = c.id AND a.version = c.version"))
	w.t.Logf("%d changes and %d repeats on %s", changes, w.repeats.Load(), bed.Kind)
}

// The interop suite runs this on Apache's brokers too.
func TestEveryChangeIsAppliedOnceAndInOrderWhileRelaysDie(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		bed := testbed.Get(t)
		w := startWorkload(t, s, bed)
		var kills atomic.Int64
		var stops []func()
		for seed := range uint64(2) {
			random := rand.New(rand.NewPCG(seed, 1))
			stops = append(stops, inBackground(t, func(ctx context.Context) error {
				for ctx.Err() == nil {
					cmd := relayProcess(ctx, t, relayConfig{s.source, bed.NameServer, syscall.SIGKILL, 10 + random.Int64N(100)})
					if err := cmd.Run(); ctx.Err() == nil && cmd.ProcessState.ExitCode() != -1 {
						return fmt.Errorf("a relay ended by itself: %w", err)
					}
					kills.Add(1)
				}
				return nil
			}))
		}
		s.until("kills", func() bool { return kills.Load() >= 6 })
		w.untilMoreCommits(50)
		for _, stop := range stops {
			stop()
		}
		s.relay(newProducer(t, bed.Client(t)))
		w.verify(bed)
		require.Positive(t, w.repeats.Load(), "no kill came between a send and its record")
	})
}

func TestAFrozenRelayIsReplacedAndDoesNoHarmWhenItWakes(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		if s.Dialect == outbox.SQLite {
			t.Skip("a process that freezes in a write keeps SQLite's one lock")
		}
		bed := testbed.Get(t)
		w := startWorkload(t, s, bed)
		w.untilMoreCommits(50)
		frozen := relayProcess(t.Context(), t, relayConfig{s.source, bed.NameServer, syscall.SIGSTOP, 20})
		require.NoError(t, frozen.Start())
		t.Cleanup(func() { _ = frozen.Wait() }) // It reports the kill.
		var status syscall.WaitStatus
		_, err := syscall.Wait4(frozen.Process.Pid, &status, syscall.WUNTRACED, nil)
		require.NoError(t, err)
		require.True(t, status.Stopped())

		stop, want := s.relay(newProducer(t, bed.Client(t))), int(w.committed.Load())
		s.until("the takeover", func() bool { return s.number("SELECT SUM(version) FROM copies") >= want })
		require.NoError(t, frozen.Process.Signal(syscall.SIGCONT))
		w.untilMoreCommits(50)
		stop()
		w.untilMoreCommits(20)
		w.verify(bed)
	})
}

func TestLongADatabaseThatCrashesOrFreezesLosesNothing(t *testing.T) {
	testbed.Long(t)
	for _, d := range dialects[1:] {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			own := need(t, func() (*server, error) { return startServer(d.dialect) })
			s, bed := newScene(t, own.newDatabase(t)), testbed.Get(t)
			w := startWorkload(t, s, bed)
			for range 2 {
				runRelay(t, s.another(), newProducer(t, bed.Client(t)))
			}
			for range 3 {
				w.untilMoreCommits(200)
				own.kill()
				require.NoError(t, own.start())
			}
			w.untilMoreCommits(200)
			own.signal(syscall.SIGSTOP)
			time.Sleep(11 * time.Second) // longer than the lease, and than a relay waits for a statement
			own.signal(syscall.SIGCONT)
			w.untilMoreCommits(200)
			w.verify(bed)
		})
	}
}
