package sql92

import (
	"cmp"
	"math"
	"strings"
)

type kind uint8

const (
	kindNull    kind = iota // a missing property, or an unknown truth value
	kindFailure             // a property did not parse, which rejects the message outright
	kindBool
	kindText
	kindInt32
	kindInt64
	kindFloat
)

type value struct {
	kind    kind
	integer int64 // 0 or 1 for kindBool
	float   float64
	text    string
	name    string // of the property that text came from
}

func boolean(b bool) value { return value{kind: kindBool, integer: int64(rank(b))} }

func (v value) is(b bool) bool { return v.kind == kindBool && (v.integer != 0) == b }

func (v value) isNumber() bool { return v.kind >= kindInt32 }

func (v value) asFloat() float64 {
	if v.kind == kindFloat {
		return v.float
	}
	return float64(v.integer)
}

// parsedAs converts text to the given kind, and leaves other values alone.
func (v value) parsedAs(k kind) value {
	if v.kind != kindText {
		return v
	}
	var ok bool
	out := value{kind: k}
	switch k {
	case kindBool:
		return boolean(strings.EqualFold(v.text, "true"))
	case kindInt32:
		out.integer, ok = parseInteger(v.text, math.MaxInt32)
	case kindInt64:
		out.integer, ok = parseInteger(v.text, math.MaxInt64)
	case kindFloat:
		out.float, ok = parseFloat(v.text)
	default:
		return v
	}
	if !ok {
		return value{kind: kindFailure}
	}
	return out
}

// longNumber is the length from which reading a property as a number again would cost more than remembering it.
const longNumber = 64

// evaluation is one message under an expression.
type evaluation struct {
	property Lookup
	numbers  map[reading]value
}

type reading struct {
	property string
	as       kind
}

// parse is value.parsedAs, which it does once for a long property however many terms compare that.
func (e *evaluation) parse(v value, k kind) value {
	if len(v.text) < longNumber || v.name == "" {
		return v.parsedAs(k)
	}
	parsed, known := e.numbers[reading{v.name, k}]
	if !known {
		if e.numbers == nil {
			e.numbers = make(map[reading]value)
		}
		parsed = v.parsedAs(k)
		e.numbers[reading{v.name, k}] = parsed
	}
	return parsed
}

type operator uint8

const (
	opLiteral operator = iota
	opProperty
	opNegate
	// The rest yield truth values.
	opTruth // a bare property used as a condition
	opNot
	opAnd
	opOr
	opEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opIn
	opContains
	opStartsWith
	opEndsWith
)

type node struct {
	op          operator
	start       int // byte offset in the source
	left, right *node
	literal     value
	text        string          // a property's name or a text operator's pattern
	set         map[string]bool // for IN
	negated     bool            // for the text operators, whose NOT forms are not their opposites
}

func (n *node) eval(e *evaluation) value {
	switch n.op {
	case opLiteral:
		return n.literal
	case opProperty:
		if text, ok := e.property(n.text); ok {
			return value{kind: kindText, text: text, name: n.text}
		}
		return value{}
	}
	left := n.left.eval(e)
	switch {
	case left.kind == kindFailure:
		return left
	case n.right == nil:
		return n.evalUnary(left)
	case n.op == opAnd && left.is(false), n.op == opOr && left.is(true):
		return left
	}
	right := n.right.eval(e)
	if right.kind == kindFailure {
		return right
	}
	switch n.op {
	case opAnd, opOr:
		if right.is(n.op == opOr) || left.kind != kindNull {
			return right
		}
		return value{}
	case opEqual:
		return e.equal(left, right)
	}
	return e.order(n.op, left, right)
}

func (n *node) evalUnary(v value) value {
	switch n.op {
	case opNegate:
		if !v.isNumber() {
			return value{}
		}
		return value{kind: v.kind, integer: -v.integer, float: -v.float}
	case opTruth, opNot, opIn:
		if v.kind == kindNull {
			return v
		}
		return boolean(n.op == opNot && v.is(false) || n.op == opIn && n.set[v.text])
	}
	if v.kind != kindText || n.text == "" {
		return boolean(false)
	}
	switch n.op {
	case opContains:
		return boolean(strings.Contains(v.text, n.text) != n.negated)
	case opStartsWith:
		return boolean(strings.HasPrefix(v.text, n.text) != n.negated)
	}
	return boolean(strings.HasSuffix(v.text, n.text) != n.negated)
}

func (e *evaluation) equal(a, b value) value {
	switch {
	case b.kind == kindNull:
		return boolean(a.kind == kindNull)
	case a.kind == kindNull:
		return a
	case a.kind == kindText && b.kind == kindText:
		return boolean(a.text == b.text)
	}
	return e.order(opEqual, a, b)
}

// order compares two values, reading text as the type of the other side.
func (e *evaluation) order(op operator, a, b value) value {
	if a.kind == kindNull || b.kind == kindNull {
		return value{}
	}
	if a.kind == kindText && b.kind == kindText {
		a, b = e.parse(a, kindFloat), e.parse(b, kindFloat)
	} else {
		a, b = e.parse(a, b.kind), e.parse(b, a.kind)
	}
	var c int
	switch {
	case a.kind == kindFailure || b.kind == kindFailure:
		return value{kind: kindFailure}
	case a.isNumber() != b.isNumber():
		return boolean(false)
	case a.kind == kindFloat || b.kind == kindFloat:
		c = compareFloats(a.asFloat(), b.asFloat())
	default:
		c = cmp.Compare(a.integer, b.integer)
	}
	switch op {
	case opLess:
		return boolean(c < 0)
	case opLessOrEqual:
		return boolean(c <= 0)
	case opGreater:
		return boolean(c > 0)
	case opGreaterOrEqual:
		return boolean(c >= 0)
	}
	return boolean(c == 0)
}
