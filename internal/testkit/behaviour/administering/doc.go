// Package administering checks package admin against every kind of broker. It holds only tests.
package administering
