// Package tracing checks message trace through the public API.
package tracing
