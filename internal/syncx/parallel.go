// Package syncx holds the few helpers for concurrency that the standard library lacks.
package syncx

import "golang.org/x/sync/errgroup"

// Map calls work for every item, at most limit at a time, and returns the results and errors in the order of the items.
func Map[In, Out any](limit int, items []In, work func(In) (Out, error)) ([]Out, []error) {
	results, errs := make([]Out, len(items)), make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i], errs[i] = work(item)
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return results, errs
}
