package syntax

import "github.com/actionmesh/actionmesh/flow/internal/value"

func (p *parser) expr() Expr {
	return p.chain(func() Expr { return p.chain(p.not, "and") }, "or")
}

// chain parses operands with any of the operators between them.
func (p *parser) chain(operand func() Expr, operators ...string) Expr {
	left := operand()
	for p.is(operators...) {
		left = &Binary{left.At(), p.take().word, left, operand()}
	}
	return left
}

func (p *parser) not() Expr {
	if p.is("not") && p.startsOperand(1) {
		defer p.nest()()
		return &Not{p.take().Pos, p.not()}
	}
	left := p.sum()
	if p.is("==", "!=", "<", "<=", ">", ">=", "in") {
		return &Binary{left.At(), p.take().word, left, p.sum()}
	}
	return left
}

func (p *parser) sum() Expr { return p.chain(p.cast, "+", "-") }

func (p *parser) cast() Expr {
	x := p.postfix()
	for p.accept("as") {
		x = &Cast{x.At(), x, p.typeName()}
	}
	return x
}

func (p *parser) postfix() Expr {
	x := p.primary()
	for {
		lookup := &Lookup{Pos: x.At(), X: x}
		switch {
		case p.accept("."):
			lookup.Key = literal(p.name())
		case p.is("["):
			p.enclosed("[", "]", func() { lookup.Key = p.expr() })
		default:
			return x
		}
		x = lookup
	}
}

// startsOperand reports whether an expression can begin at the token ahead.
func (p *parser) startsOperand(ahead int) bool {
	next := p.peek(ahead)
	if next.kind == markToken {
		return next.word == "(" || next.word == "[" || next.word == "{" && !p.header
	}
	return next.kind != endToken
}

// startsArgument is startsOperand where the expression may be left out, so
// that a word can also be what follows it.
func (p *parser) startsArgument(ahead int) bool {
	switch p.peek(ahead).word {
	case "after", "into", "then", "where", "parallel", "and", "or", "in", "as":
		return !p.startsOperand(ahead + 1)
	case "unordered":
		return false
	}
	return p.startsOperand(ahead)
}

var constants = map[string]value.Value{"true": true, "false": false, "null": nil}

func (p *parser) primary() Expr {
	next := p.peek(0)
	switch {
	case next.kind == stringToken:
		return literal(p.texts())
	case p.isBound():
		return &Literal{next.Pos, p.take().value}
	case next.kind == nameToken:
		return p.word()
	case p.is("("):
		var inner Expr
		p.enclosed("(", ")", func() { inner = p.pipeline() })
		return inner
	case p.is("["):
		list := &List{Pos: next.Pos}
		p.enclosedList("[", "]", func() { list.Items = append(list.Items, p.item(false)) })
		return list
	case !p.is("{"):
		p.expected("a value")
	}
	return p.record(next.Pos, nil)
}

// word parses an operand that begins with a name.
func (p *parser) word() Expr {
	next := p.peek(0)
	if constant, ok := constants[next.word]; ok {
		return &Literal{p.take().Pos, constant}
	}
	switch {
	case p.accept("it"):
		return &It{next.Pos}
	case p.is("status") && p.has(1, nameToken) && p.startsArgument(1):
		return &Status{p.take().Pos, p.ref()}
	case p.is("wait") && p.isAt(1, "first", "all") && p.isAt(2, "of"):
		p.take()
		return &Race{next.Pos, p.waitSubjects()}
	case p.isAt(1, "("):
		apply := &Apply{Name: p.name()}
		p.enclosedList("(", ")", func() { apply.Args = append(apply.Args, p.expr()) })
		return apply
	case !p.header && p.isAt(p.skipNames(0, "."), "{"):
		return p.record(next.Pos, &Type{Name: p.dotted()})
	}
	return p.name()
}

// skipNames returns how far ahead a list of names, which begins there, ends.
func (p *parser) skipNames(ahead int, separator string) int {
	for p.has(ahead, nameToken) && p.isAt(ahead+1, separator) && p.across(ahead+2).kind == nameToken {
		ahead += 2
		p.across(ahead).fresh = p.across(ahead).fresh && separator != ","
	}
	return ahead + 1
}

func (p *parser) record(at Pos, of *Type) Expr {
	record := &Record{Pos: at, Type: of}
	p.enclosedList("{", "}", func() { record.Items = append(record.Items, p.item(true)) })
	return record
}

func (p *parser) item(keyed bool) (item Item) {
	switch {
	case p.accept("..."):
		return Item{Value: p.postfix(), Spread: true}
	case keyed && p.has(0, stringToken):
		item.Key = p.texts()
	case keyed:
		item.Key = p.name()
	}
	if keyed {
		p.expect(":")
	}
	item.Value = p.expr()
	return item
}
