// Package adoption checks what a newcomer depends on: that the manual's code compiles, that the modules install, and
// that the API stays compatible. It holds only tests.
package adoption
