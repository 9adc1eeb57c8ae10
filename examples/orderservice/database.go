package main

import (
	"slices"
	"sync"
)

// status is where an order stands. It is also the tag of the event that says so.
type status string

const (
	absent    status = ""
	placed    status = "placed"
	paid      status = "paid"
	cancelled status = "cancelled"
	shipped   status = "shipped"
)

type order struct {
	ID     string `json:"id"`
	Cents  int    `json:"cents"`
	Status status `json:"status"`
}

// database stands in for the service's SQL database. Each method is one transaction.
type database struct {
	mu        sync.Mutex
	orders    map[string]order
	committed map[string]bool // by message id; false once a check has given up on it
	histories map[string][]status
}

func newDatabase() *database {
	return &database{orders: map[string]order{}, committed: map[string]bool{}, histories: map[string][]status{}}
}

func (db *database) order(id string) order {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.orders[id]
}

// update stores the order if it still has the status from, and with it the id
// of the message that announces the change.
func (db *database) update(o order, from status, messageID string) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	if _, decided := db.committed[messageID]; decided || db.orders[o.ID].Status != from {
		return false
	}
	db.orders[o.ID], db.committed[messageID] = o, true
	return true
}

// decide reports whether the message's update was stored. If not, it never will be.
func (db *database) decide(messageID string) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	stored := db.committed[messageID]
	db.committed[messageID] = stored
	return stored
}

// record adds an event to the order's history, once however often it is delivered.
func (db *database) record(o order) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if !slices.Contains(db.histories[o.ID], o.Status) {
		db.histories[o.ID] = append(db.histories[o.ID], o.Status)
	}
}

func (db *database) history(id string) []status {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.Clone(db.histories[id])
}
