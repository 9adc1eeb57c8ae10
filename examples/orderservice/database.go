package main

import (
	"context"
	"database/sql"
	"strings"

	_ "modernc.org/sqlite"
)

// The statuses of an order. Each is also the tag of the event that announces it.
const (
	placed    = "placed"
	paid      = "paid"
	cancelled = "cancelled"
	shipped   = "shipped"
)

type order struct {
	ID     string `json:"id"`
	Cents  int    `json:"cents"`
	Status string `json:"status"`
}

const schema = `
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, cents INTEGER NOT NULL, status TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS histories (id TEXT PRIMARY KEY, statuses TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS ledger (id TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS ledger_offsets (queue TEXT PRIMARY KEY, next INTEGER NOT NULL)`

// openDatabase uses SQLite so that the example needs no server. Its writers must wait for each other.
func openDatabase(path string) (*sql.DB, error) {
	return sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
}

func inTransaction(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// history returns the statuses of an order that the flow consumer has seen.
func history(ctx context.Context, db *sql.DB, id string) ([]string, error) {
	var statuses string
	err := db.QueryRowContext(ctx, `SELECT COALESCE(MAX(statuses), '') FROM histories WHERE id = ?`, id).Scan(&statuses)
	return strings.Fields(statuses), err
}
