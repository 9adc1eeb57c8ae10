package syncx

import (
	"fmt"
	"runtime/debug"
)

// Guard runs an application's code and returns its panic, if any, as an error with the stack.
func Guard(call func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Panicked(value)
		}
	}()
	call()
	return nil
}

// GuardFallible is Guard for code that can fail anyway.
func GuardFallible(call func() error) (err error) {
	if panicked := Guard(func() { err = call() }); panicked != nil {
		return panicked
	}
	return err
}

// Guarded is GuardFallible for code that has a result.
func Guarded[T any](call func() (T, error)) (result T, err error) {
	err = GuardFallible(func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}

// Panicked describes a panic with its stack. The deferred function that recovered value must call it.
func Panicked(value any) error { return fmt.Errorf("panic: %v\n%s", value, debug.Stack()) }
