// Package sql92 compiles and evaluates RocketMQ's SQL92 message filters.
//
// An expression that compiles here selects the same messages as on an Apache
// broker. Compile is stricter in one way: Apache stops reading at the first
// token it cannot use and filters by what came before, which is an error here.
package sql92

import (
	"fmt"
	"unicode/utf8"
)

const (
	// MaxLength is the longest expression, in bytes.
	MaxLength = 32 << 10
	// MaxDepth is the deepest nesting of parentheses and unary operators.
	MaxDepth = 64
)

// SyntaxError says why an expression does not compile, and where.
type SyntaxError struct {
	Position int // in characters, from 1
	Reason   string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("SQL92 filter, position %d: %s", e.Position, e.Reason)
}

func errorAt(source string, offset int, format string, args ...any) error {
	return &SyntaxError{
		Position: utf8.RuneCountInString(source[:offset]) + 1,
		Reason:   fmt.Sprintf(format, args...),
	}
}

// Lookup returns a message property and whether it is present. The tag is the property TAGS.
type Lookup func(name string) (value string, ok bool)

// Expression is a compiled filter. It is immutable and safe for concurrent use.
type Expression struct {
	root             *node
	size             int
	needsV5          bool
	tokens, searches int
}

// Compile parses an expression. Every error is a *SyntaxError.
func Compile(source string) (*Expression, error) {
	if len(source) > MaxLength {
		return nil, errorAt(source, MaxLength, "the expression is longer than %d bytes", MaxLength)
	}
	tokens, err := scan(source)
	if err != nil {
		return nil, err
	}
	p := parser{source: source, tokens: tokens}
	root, err := p.expression()
	if err != nil {
		return nil, err
	}
	const bytesPerToken = 192 // a token makes up to one and a half nodes
	return &Expression{root: root, size: 2*len(source) + bytesPerToken*len(tokens), needsV5: p.needsV5, tokens: len(tokens), searches: p.searches}, nil
}

// Matches reports whether a message passes the filter. It allocates only to compare a long property with a number.
func (e *Expression) Matches(property Lookup) bool {
	return e.root.eval(&evaluation{property: property}).is(true)
}

// Cost estimates the work of Matches, in bytes of text that could be searched in that time. Only CONTAINS
// goes through a property again for each term.
func (e *Expression) Cost(propertyBytes int) int {
	const perToken = 16
	return perToken*e.tokens + e.searches*propertyBytes
}

// Size estimates the memory that the expression takes, in bytes.
func (e *Expression) Size() int { return e.size }

// NeedsV5 reports whether the expression uses CONTAINS, STARTSWITH or ENDSWITH.
// A 4.9 broker accepts those and silently ignores the rest of the expression.
func (e *Expression) NeedsV5() bool { return e.needsV5 }
