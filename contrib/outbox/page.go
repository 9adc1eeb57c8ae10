package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// How the outbox table works.
//
// A row is deleted once the broker has it, and no position is kept, so a late commit cannot be passed over.
// A new row has hold = 0. When a send fails or straggles, that row and the later ones of its key are held: hold becomes
// their key_hash. So one index on (hold, seq) lists first the new rows in order, and then the held ones key by key,
// where a key can be skipped in one step however many rows it has. A held row stays so until it is deleted.
//
// A row is sent only after every earlier row of its key is stored or discarded: those are either before it in its
// page, or held, and then it is held too. This needs no lock, so two relays at once cost only duplicates.
// Each statement commits by itself, so a frozen relay keeps nothing locked.

// A page is at most so many rows, and ends with the one that takes it to so many bytes.
const (
	pageRows  = 500
	pageBytes = 16 << 20
)

type row struct {
	run            *run
	seq, createdAt int64
	id             string
	held, failed   bool

	loaded       bool
	header, body []byte
}

// run is the rows of one key in a page, in order, and what became of them.
type run struct {
	keyHash int64
	rows    []*row
	// waits says that the key has a parked row first, a straggler, or held rows that are not in this page.
	waits bool
	sent  int   // how many rows, from the first, the broker has
	err   error // of the row after those

	done    chan struct{} // Until it is closed, sent and err belong to the goroutine that sends.
	abandon context.CancelCauseFunc
}

// start calls send on a goroutine of its own.
func (r *run) start(ctx context.Context, send func(context.Context)) {
	ctx, r.abandon = context.WithCancelCause(ctx)
	r.done = make(chan struct{})
	go func() {
		defer close(r.done)
		defer r.abandon(nil)
		send(ctx)
	}()
}

func (r *run) hasEnded() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *run) stopped() bool { return r.waits || r.err != nil }

// listNew returns the first page of rows that are not held. For the range from 0 to 0, MariaDB would sort them all.
func (b *Box) listNew(ctx context.Context) ([]*run, error) { return b.list(ctx, -1, 0) }

// listHeld returns a page of the held rows, beginning with a key's first.
func (b *Box) listHeld(ctx context.Context, fromKey int64) ([]*run, error) {
	return b.list(ctx, fromKey, math.MaxInt64)
}

func (b *Box) list(ctx context.Context, fromHold, toHold int64) (runs []*run, _ error) {
	byKey, bytes := make(map[int64]*run), 0
	err := b.query(ctx, func(rows *sql.Rows) error {
		r := &row{held: fromHold > 0}
		var keyHash int64
		var size int
		var parked bool
		if err := rows.Scan(&r.seq, &r.id, &r.createdAt, &keyHash, &r.failed, &parked, &size); err != nil || bytes >= pageBytes {
			return err
		}
		if r.run = byKey[keyHash]; r.run == nil {
			r.run = &run{keyHash: keyHash, waits: parked}
			byKey[keyHash], runs = r.run, append(runs, r.run)
		} else if r.run.rows[0].failed { // It will likely fail again, so the rest are not worth loading.
			return nil
		}
		r.run.rows = append(r.run.rows, r)
		if !r.run.waits {
			bytes += size
		}
		return nil
	}, fmt.Sprintf(`SELECT seq, message_id, created_at, key_hash, cause IS NOT NULL, parked, size FROM {outbox} {by hold}
		WHERE hold BETWEEN ? AND ? ORDER BY hold, seq LIMIT %d`, pageRows), fromHold, toHold)
	return runs, err
}

// load reads the messages of a page, and finds the new rows whose keys are held. A run ends before a row that has gone.
func (b *Box) load(ctx context.Context, runs []*run) error {
	bySeq := make(map[int64]*row)
	for _, key := range runs {
		for _, r := range key.rows {
			if !key.waits {
				bySeq[r.seq] = r
			}
		}
	}
	if len(bySeq) == 0 {
		return nil
	}
	err := b.query(ctx, func(rows *sql.Rows) error {
		var seq int64
		var hold sql.NullInt64
		var header, body []byte
		if err := rows.Scan(&seq, &hold, &header, &body); err != nil {
			return err
		}
		r := bySeq[seq]
		r.loaded, r.header, r.body = true, header, body
		r.run.waits = !r.held && hold.Int64 == r.run.keyHash
		return nil
	}, `SELECT seq, ({hold of key}), header, body FROM {outbox} o {by key} WHERE `+b.matching(slices.Collect(maps.Values(bySeq))))
	for _, key := range runs {
		if gone := slices.IndexFunc(key.rows, func(r *row) bool { return !r.loaded }); gone >= 0 && !key.waits {
			key.rows = key.rows[:gone]
		}
	}
	return err
}

// matching is the condition that picks the rows. The numbers are written out so that each statement is planned for
// the table's present size. The time keeps out a new row with an old number, after a database has lost its last commits.
func (b *Box) matching(rows []*row) string {
	numbers, newest := make([]string, len(rows)), int64(0)
	for i, r := range rows {
		numbers[i], newest = strconv.FormatInt(r.seq, 10), max(newest, r.createdAt)
	}
	return fmt.Sprintf("seq "+b.dialect.anyOf+" AND created_at <= %d", strings.Join(numbers, ","), newest)
}

// settle deletes the rows that were sent, and holds the rest of each key that has stopped. It can be repeated.
func (b *Box) settle(ctx context.Context, runs []*run) error {
	var sent, held []*row
	var causes, parked strings.Builder
	var args []any
	for _, r := range runs {
		sent = append(sent, r.rows[:r.sent]...)
		switch rest := r.rows[r.sent:]; {
		case r.stopped() && !rest[0].held:
			held = append(held, rest...)
		case r.err != nil:
			held = append(held, rest[0])
		}
		if r.err != nil {
			fmt.Fprintf(&causes, " WHEN %d THEN ?", r.rows[r.sent].seq)
			args = append(args, causeText(r.err))
		}
		if isPermanent(r.err) {
			fmt.Fprintf(&parked, " WHEN %d THEN 1", r.rows[r.sent].seq)
		}
	}
	if len(sent) > 0 {
		if _, err := b.exec(ctx, `{delete} FROM {outbox} AS o {by key} WHERE `+b.matching(sent)); err != nil {
			return err
		}
	}
	if len(held) == 0 {
		return nil
	}
	changes := slices.Concat([]string{"hold = key_hash"}, setBySeq("cause", causes.String()), setBySeq("parked", parked.String()))
	_, err := b.exec(ctx, `UPDATE {outbox} {by key} SET `+strings.Join(changes, ", ")+` WHERE `+b.matching(held), args...)
	return err
}

func setBySeq(column, cases string) []string {
	if cases == "" {
		return nil
	}
	return []string{column + " = CASE seq" + cases + " ELSE " + column + " END"}
}

// maxCause is how many characters of an error are stored.
const maxCause = 1000

// causeText is what any database takes as text, whatever a broker has said.
func causeText(err error) string {
	return fmt.Sprintf("%.*s", maxCause, strings.ToValidUTF8(strings.ReplaceAll(err.Error(), "\x00", "?"), "?"))
}
