package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// format is the version of the tables' layout and of what their rows hold.
const format = 1

// errUnusable marks what no retry can mend.
var errUnusable = errors.New("the database cannot be used")

// schema is the statements that make the tables. Times are Unix milliseconds by the database's clock.
// Indexes are declared with their tables, because CREATE INDEX locks a table even if the index exists.
func (b *Box) schema() []string {
	return []string{b.sql(`CREATE TABLE IF NOT EXISTS {outbox} (
	seq {serial},
	message_id {ascii} NOT NULL,
	created_at BIGINT NOT NULL,
	key_hash BIGINT NOT NULL,
	hold BIGINT NOT NULL DEFAULT 0,
	parked SMALLINT NOT NULL DEFAULT 0,
	size INTEGER NOT NULL,
	cause {text},
	header {bytes} NOT NULL,
	body {bytes} NOT NULL,
	{hold index} (hold, seq)
){engine}`), b.sql(`CREATE TABLE IF NOT EXISTS {inbox} (
	digest {ascii} NOT NULL PRIMARY KEY,
	handled_at BIGINT NOT NULL,
	{index} (handled_at, digest)
){engine}`), b.sql(`CREATE TABLE IF NOT EXISTS {relay} (
	id INTEGER NOT NULL PRIMARY KEY,
	format INTEGER NOT NULL,
	owner {ascii} NOT NULL,
	expires_at BIGINT NOT NULL
){engine}`), b.sql(fmt.Sprintf(`{insert new} INTO {relay} (id, format, owner, expires_at) VALUES (1, %d, '', 0){unless present}`, format))}
}

// Schema returns the SQL that [Box.CreateTables] runs, for a migration tool.
func (b *Box) Schema() string { return strings.Join(b.schema(), ";\n\n") + ";\n" }

// CreateTables creates the tables that are missing, and refuses those of
// another format. Every process may call it at its start, all at once.
func (b *Box) CreateTables(ctx context.Context) error {
	if err := b.checkDatabase(ctx); errors.Is(err, errUnusable) {
		return fmt.Errorf("outbox: %w", err)
	}
	for _, statement := range b.schema() {
		_, err := b.db.ExecContext(ctx, statement)
		if err != nil { // Of two that create a table at once, PostgreSQL fails one when the other has succeeded.
			_, err = b.db.ExecContext(ctx, statement)
		}
		if err != nil {
			return fmt.Errorf("outbox: create the tables: %w", err)
		}
	}
	if err := b.checkDatabase(ctx); err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	return nil
}

// checkDatabase returns errUnusable for tables of another format, or settings under which the promises do not hold.
func (b *Box) checkDatabase(ctx context.Context) error {
	if query := b.dialect.badSetting; query != "" {
		var problem string
		if err := b.db.QueryRowContext(ctx, query).Scan(&problem); err == nil {
			return fmt.Errorf("%w: %s", errUnusable, problem)
		} else if !errors.Is(err, sql.ErrNoRows) {
			return fmt.Errorf("read the connection's settings: %w", err)
		}
	}
	var found int
	if err := b.db.QueryRowContext(ctx, b.sql(`SELECT format FROM {relay} WHERE id = 1`)).Scan(&found); err != nil {
		return fmt.Errorf("read the tables' format (has CreateTables or all of Schema run?): %w", err)
	}
	if found != format {
		return fmt.Errorf("%w: its tables have format %d, and this release of the outbox knows only %d", errUnusable, found, format)
	}
	return nil
}

// query calls scan for each row. The connection is free again when it returns.
func (b *Box) query(ctx context.Context, scan func(*sql.Rows) error, statement string, args ...any) error {
	rows, err := b.db.QueryContext(ctx, b.sql(statement), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (b *Box) exec(ctx context.Context, statement string, args ...any) (changed bool, _ error) {
	return anyChanged(b.db.ExecContext(ctx, b.sql(statement), args...))
}

func anyChanged(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}
