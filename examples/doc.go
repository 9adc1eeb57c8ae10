// Package examples has one short program per feature in its directories. Each
// starts its own broker and exits, as in: go run ./examples/quickstart
// It needs nothing outside its folder, so copy that into a module of your own.
// The order service is a module of its own: go -C examples/orderservice run .
package examples
