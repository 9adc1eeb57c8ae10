package syncx

import "errors"

// PanicHandler is told of a panic, with its stack. A nil one lets the panic go on.
type PanicHandler func(error)

// Run calls work, and reports whether it returned.
func (h PanicHandler) Run(work func()) (returned bool) {
	if h == nil {
		work()
		return true
	}
	err := Guard(work)
	if err != nil {
		h(err)
	}
	return err == nil
}

// Wrap returns work under Run, for a goroutine or a timer.
func (h PanicHandler) Wrap(work func()) func() { return func() { h.Run(work) } }

// Try is Run for work that can fail. After a panic its error is safe to show to a client.
func (h PanicHandler) Try(work func() error) (err error) {
	if !h.Run(func() { err = work() }) {
		return errors.New("internal error: see the server's log")
	}
	return err
}
