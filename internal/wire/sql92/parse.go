package sql92

import "strings"

// parser reads this grammar, in which NOT binds tightest:
//
//	or         = and {OR and}
//	and        = equality {AND equality}
//	equality   = comparison {("=" | "<>") comparison | IS [NOT] NULL}
//	comparison = unary {(">" | ">=" | "<" | "<=") unary
//	                  | [NOT] BETWEEN unary AND unary
//	                  | [NOT] IN "(" text {"," text} ")"
//	                  | [NOT] (CONTAINS | STARTSWITH | ENDSWITH) text}
//	unary      = ("+" | "-" | NOT) unary | literal | name | "(" or ")"
type parser struct {
	source   string
	tokens   []token // those not yet read
	depth    int
	needsV5  bool
	searches int
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != tokenEnd {
		p.tokens = p.tokens[1:]
	}
	return t
}

// accept consumes the next token if it is one of symbols, and returns it or "".
func (p *parser) accept(symbols ...string) string {
	for _, symbol := range symbols {
		if t := p.tokens[0]; t.kind == tokenSymbol && t.text == symbol {
			return p.next().text
		}
	}
	return ""
}

func (p *parser) expect(symbol string) error {
	if p.accept(symbol) == "" {
		return p.unexpected(symbol)
	}
	return nil
}

func (p *parser) unexpected(want string) error {
	t := p.tokens[0]
	switch {
	case t.kind == tokenEnd:
		return errorAt(p.source, t.start, "expected %s, but the expression ends", want)
	case t.kind == tokenName && strings.EqualFold(t.text, "LIKE"):
		return errorAt(p.source, t.start, "there is no LIKE operator; 5.x brokers have CONTAINS, STARTSWITH and ENDSWITH")
	}
	return errorAt(p.source, t.start, "expected %s, found %.40q", want, p.source[t.start:t.end])
}

func (p *parser) expression() (*node, error) {
	root, err := p.or()
	if err != nil {
		return nil, err
	}
	if p.tokens[0].kind != tokenEnd {
		return nil, p.unexpected("an operator or the end")
	}
	return p.condition(root)
}

// condition returns n as a truth value.
func (p *parser) condition(n *node) (*node, error) {
	switch {
	case n.op == opProperty:
		return apply(opTruth, n, nil), nil
	case n.op >= opTruth, n.isLiteral(kindBool), n.isLiteral(kindNull):
		return n, nil
	}
	return nil, errorAt(p.source, n.start, "expected a condition, found a plain value")
}

func (p *parser) or() (*node, error)  { return p.chain("OR", opOr, p.and) }
func (p *parser) and() (*node, error) { return p.chain("AND", opAnd, p.equality) }

func (p *parser) chain(keyword string, op operator, operand func() (*node, error)) (*node, error) {
	left, err := operand()
	for err == nil && p.accept(keyword) != "" {
		var right *node
		if left, err = p.condition(left); err != nil {
			return nil, err
		}
		if right, err = operand(); err != nil {
			return nil, err
		}
		right, err = p.condition(right)
		left = apply(op, left, right)
	}
	return left, err
}

func (p *parser) equality() (*node, error) {
	left, err := p.comparison()
	for err == nil {
		switch symbol := p.accept("=", "<>", "IS"); symbol {
		case "":
			return left, nil
		case "IS":
			left, err = p.isNull(left)
		default:
			left, err = p.equal(left, symbol == "<>")
		}
	}
	return nil, err
}

func (p *parser) isNull(left *node) (*node, error) {
	negated := p.accept("NOT") != ""
	if t := p.tokens[0]; t.kind != tokenLiteral || t.literal.kind != kindNull {
		return nil, p.unexpected("NULL")
	}
	null := &node{op: opLiteral, start: p.next().start}
	return notIf(negated, apply(opEqual, left, null)), nil
}

func (p *parser) equal(left *node, negated bool) (*node, error) {
	right, err := p.comparison()
	if err != nil {
		return nil, err
	}
	for _, side := range [...]*node{left, right} {
		if side.isLiteral(kindNull) {
			return nil, errorAt(p.source, side.start, "nothing compares with NULL; write IS NULL or IS NOT NULL")
		}
	}
	if left.isLiteral(kindBool) && right.op == opLiteral && !right.isLiteral(kindBool) {
		return nil, errorAt(p.source, right.start, "TRUE and FALSE do not compare with this value")
	}
	return notIf(negated, apply(opEqual, left, right)), nil
}

func (p *parser) comparison() (*node, error) {
	left, err := p.unary()
	for err == nil {
		if symbol := p.accept("<", "<=", ">", ">="); symbol != "" {
			left, err = p.ordering(operatorOf(symbol), left)
			continue
		}
		negated := p.accept("NOT") != ""
		switch keyword := p.accept("BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH"); keyword {
		case "":
			if negated {
				return nil, p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")
			}
			return left, nil
		case "BETWEEN":
			left, err = p.between(left, negated)
		case "IN":
			left, err = p.in(left, negated)
		default:
			p.needsV5 = true
			left = apply(operatorOf(keyword), left, nil)
			left.negated = negated
			p.searches += rank(left.op == opContains)
			left.text, err = p.text()
		}
	}
	return nil, err
}

// ordering reads the right side of an ordering comparison.
func (p *parser) ordering(op operator, left *node) (*node, error) {
	right, err := p.unary()
	if err != nil {
		return nil, err
	}
	for _, side := range [...]*node{left, right} {
		if side.op >= opTruth || side.op == opLiteral && !side.literal.isNumber() {
			return nil, errorAt(p.source, side.start, "only numbers and properties can be ordered")
		}
	}
	return apply(op, left, right), nil
}

func (p *parser) between(subject *node, negated bool) (*node, error) {
	lowOp, join, highOp := opGreaterOrEqual, opAnd, opLessOrEqual
	if negated {
		lowOp, join, highOp = opLess, opOr, opGreater
	}
	low, err := p.ordering(lowOp, subject)
	if err != nil {
		return nil, err
	}
	if err := p.expect("AND"); err != nil {
		return nil, err
	}
	high, err := p.ordering(highOp, subject)
	if err != nil {
		return nil, err
	}
	if new(evaluation).order(opGreater, low.right.literal, high.right.literal).is(true) {
		return nil, errorAt(p.source, low.right.start, "the lower bound of BETWEEN is above the upper")
	}
	return apply(join, low, high), nil
}

func (p *parser) in(subject *node, negated bool) (*node, error) {
	if subject.op != opProperty {
		return nil, errorAt(p.source, subject.start, "IN needs a property name on its left")
	}
	if err := p.expect("("); err != nil {
		return nil, err
	}
	n := apply(opIn, subject, nil)
	n.set = map[string]bool{}
	for more := true; more; more = p.accept(",") != "" {
		member, err := p.text()
		if err != nil {
			return nil, err
		}
		n.set[member] = true
	}
	return notIf(negated, n), p.expect(")")
}

func (p *parser) text() (string, error) {
	if p.tokens[0].literal.kind != kindText {
		return "", p.unexpected("text in single quotes")
	}
	return p.next().literal.text, nil
}

func (p *parser) unary() (*node, error) {
	t := p.tokens[0]
	switch t.kind {
	case tokenLiteral:
		return &node{op: opLiteral, start: t.start, literal: p.next().literal}, nil
	case tokenName:
		return &node{op: opProperty, start: t.start, text: p.next().text}, nil
	}
	if p.accept("(", "+", "-", "NOT") == "" {
		return nil, p.unexpected("a property name or a value")
	}
	if p.depth++; p.depth > MaxDepth {
		return nil, errorAt(p.source, t.start, "the expression nests deeper than %d levels", MaxDepth)
	}
	defer func() { p.depth-- }()

	if t.text == "(" {
		n, err := p.or()
		if err != nil {
			return nil, err
		}
		return n, p.expect(")")
	}
	n, err := p.unary()
	if err != nil || t.text == "+" {
		return n, err
	}
	if t.text == "-" {
		return &node{op: opNegate, start: t.start, left: n}, nil
	}
	n, err = p.condition(n)
	return &node{op: opNot, start: t.start, left: n}, err
}

func operatorOf(symbol string) operator {
	switch symbol {
	case "<":
		return opLess
	case "<=":
		return opLessOrEqual
	case ">":
		return opGreater
	case ">=":
		return opGreaterOrEqual
	case "CONTAINS":
		return opContains
	case "STARTSWITH":
		return opStartsWith
	}
	return opEndsWith
}

func apply(op operator, left, right *node) *node {
	return &node{op: op, start: left.start, left: left, right: right}
}

func notIf(negated bool, n *node) *node {
	if negated {
		return apply(opNot, n, nil)
	}
	return n
}

func (n *node) isLiteral(k kind) bool { return n.op == opLiteral && n.literal.kind == k }
