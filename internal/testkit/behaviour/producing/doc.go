// Package producing holds the tests of what producers do, which run on every kind of broker.
package producing
