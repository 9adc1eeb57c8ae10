// Package interop holds the tests that need more than Go: the SDK on Apache's servers, Apache's
// clients on the bundled servers, and the two mixed. See docs/contributing.md.
package interop
