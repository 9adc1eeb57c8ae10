// Package syncx holds the few helpers for concurrency that the standard library lacks.
package syncx

import (
	"errors"

	"golang.org/x/sync/errgroup"
)

// Map calls work for every item, at most limit at a time, and returns the results and errors in the order of the items.
// A panic in work goes on in the caller, where it can be recovered.
func Map[In, Out any](limit int, items []In, work func(In) (Out, error)) ([]Out, []error) {
	results, errs := make([]Out, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error { return Guard(func() { results[i], errs[i] = work(item) }) })
	}
	if panicked := group.Wait(); panicked != nil {
		panic(panicked)
	}
	return results, errs
}

// Each is Map for work that has no result. It joins the errors.
func Each[In any](limit int, items []In, work func(In) error) error {
	_, errs := Map(limit, items, func(item In) (struct{}, error) { return struct{}{}, work(item) })
	return errors.Join(errs...)
}
