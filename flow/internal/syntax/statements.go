package syntax

import (
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

func (p *parser) block() (body []*Stmt) {
	p.lines(func() { p.statement(&body) })
	return body
}

// statement adds to body even if it fails, so that its name stays known.
func (p *parser) statement(body *[]*Stmt) {
	first := p.across(0)
	s := &Stmt{Pos: first.Pos}
	*body = append(*body, s)
	if p.has(0, nameToken) && p.isAt(1, "=") {
		s.Bound = p.name()
		p.take()
	}
	form := p.form(s)
	switch form.(type) {
	case *Pipe, *Wait, *Loop, *Skip, *SkipCount, *Log, *Cancel, *Fail:
		p.after(s)
	}
	last := p.tokens[p.at-1]
	s.Form, s.Text = form, p.source[first.offset:last.offset+len(last.text)]
	switch form.(type) {
	case *Block, *Loop, *If:
		s.Text, _, _ = strings.Cut(s.Text, "{")
	}
}

func (p *parser) after(s *Stmt) bool {
	found := p.acceptAcross("after")
	if found {
		s.After = append(s.After, separated(p, p.name)...)
	}
	return found
}

// keyword returns the current word, unless it is used as a name.
func (p *parser) keyword() string {
	if p.has(0, nameToken) && p.usedAsName() {
		return ""
	}
	return p.peek(0).word
}

// form parses the statements that can have a name, and passes on the others.
func (p *parser) form(s *Stmt) Form {
	bound := s.Bound.Text != ""
	if s.Try = p.keyword() == "try" || bound && p.is("try"); s.Try {
		p.take()
	}
	switch word := p.keyword(); {
	case word == "run" || word == "call":
		return p.call(s)
	case word == "{" && (bound || !p.opensRecord()):
		return &Block{Body: p.block()}
	case s.Try:
		return p.pipe()
	case word == "wait":
		return p.wait()
	case word == "drain":
		p.take()
		return &Wait{Mode: Drain, Subjects: []Ref{p.ref()}}
	case word == "for":
		return p.forLoop()
	case word == "repeat":
		return p.repeatLoop()
	case bound && word == "node":
		return p.node()
	case bound:
		p.failf(p.across(0).Pos, `"=" names a call, node, block, loop, wait or try pipe; for a value, write: let %s = ...`, s.Bound.Text)
	}
	return p.unboundForm(s)
}

func (p *parser) opensRecord() bool {
	return p.isAt(1, "}", "...") || p.has(1, stringToken) && p.isAt(2, ":")
}

func (p *parser) unboundForm(s *Stmt) Form {
	if p.has(0, nameToken) && p.isAt(1, "<-") {
		name := p.name()
		p.take()
		return &Carry{Name: name, Source: p.pipeline()}
	}
	start, word := p.at, p.keyword()
	p.take()
	switch word {
	case "if":
		return p.conditional()
	case "let":
		let := &Let{Names: separated(p, p.name)}
		s.Form = let // the names stay known after a mistake
		p.expect("=")
		let.Source = p.pipeline()
		return let
	case "advance":
		return &Advance{Name: p.name()}
	case "until", "while":
		return &Stop{While: word == "while", Condition: p.expr()}
	case "nodes":
		return p.nodeMap()
	case "skip":
		return p.skip()
	case "log":
		return &Log{Level: p.level(false), Message: p.expr()}
	case "logf":
		return &Log{Level: p.level(false), Message: p.format()}
	case "cancel":
		return &Cancel{Name: p.name()}
	case "fail":
		return &Fail{Operands: p.failure()}
	case "abort":
		return &Fail{Target: p.ref(), Operands: p.failure()}
	}
	p.at = start
	return p.pipe()
}

func (p *parser) pipe() Form {
	source := p.pipeline()
	if !p.acceptAcross("->") {
		p.expected(`"->" and a destination`)
	}
	return &Pipe{Source: source, Targets: separated(p, p.ref)}
}

func (p *parser) call(s *Stmt) Form {
	call := &Call{Remote: p.take().word == "call", Action: p.dotted()}
	p.enclosedList("(", ")", func() { call.Args = append(call.Args, p.pair(p.name(), p.pipeline)) })
	for p.after(s) || p.modifier(call) {
	}
	return call
}

func (p *parser) pair(key Name, parse func() Expr) Item {
	p.expect(":")
	return Item{Key: key, Value: parse()}
}

func (p *parser) modifier(call *Call) bool {
	switch {
	case p.acceptAcross("tee"): // no peer sees the ports of a run, with or without it
	case p.acceptAcross("via"):
		call.Via = p.name()
	case p.acceptAcross("timeout"):
		call.Timeout = p.duration()
	case p.acceptAcross("id"):
		call.ID = p.expr()
	case p.acceptAcross("with"):
		call.Headers = append(call.Headers, separated(p, func() Item { return p.pair(p.text(), p.expr) })...)
	case p.acceptAcross("forward"):
		p.expect("headers")
		call.Forward = append(call.Forward, separated(p, func() string { return p.text().Text })...)
	default:
		return false
	}
	return true
}

func (p *parser) waitSubjects() *Wait {
	if !p.is("first", "all") || !p.isAt(1, "of") {
		return &Wait{Subjects: []Ref{p.ref()}}
	}
	wait := &Wait{Mode: WaitAll}
	if p.take().word == "first" {
		wait.Mode = WaitFirst
	}
	p.take()
	wait.Subjects = separated(p, p.ref)
	return wait
}

func (p *parser) wait() Form {
	p.take()
	wait := p.waitSubjects()
	if p.acceptAcross("timeout") {
		wait.Timeout = p.duration()
	}
	if p.acceptAcross("->") {
		wait.Targets = separated(p, p.ref)
	}
	return wait
}

func (p *parser) forLoop() Form {
	p.take()
	loop := &Loop{Names: separated(p, p.name), Parallel: 1}
	p.expect("in")
	loop.Source = p.inHeader(p.pipeline)
	if p.accept("parallel") {
		loop.Parallel = p.parallel()
	}
	loop.Body = p.block()
	return loop
}

func (p *parser) inHeader(parse func() Expr) Expr {
	p.header = true
	x := parse()
	p.header = false
	return x
}

func (p *parser) repeatLoop() Form {
	p.take()
	loop := &Loop{Parallel: 1, Max: -1}
	if p.isAt(1, "=") {
		loop.Names = []Name{p.name()}
		p.take()
		loop.First = p.inHeader(p.expr)
	}
	if p.accept("max") {
		loop.Max = max(p.count(), 0)
	}
	loop.Body = p.block()
	return loop
}

func (p *parser) conditional() Form {
	branch := &If{Condition: p.inHeader(p.expr), Then: p.block()}
	switch {
	case !p.acceptAcross("else"):
	case p.is("if"):
		defer p.nest()()
		p.statement(&branch.Else)
	default:
		branch.Else = p.block()
	}
	return branch
}

func (p *parser) node() Form {
	p.take()
	node := new(Node)
	p.enclosed("(", ")", func() {
		if !p.is(")") {
			node.ID = p.expr()
		}
	})
	if p.accept("in") {
		node.Map = p.name()
	}
	return node
}

func (p *parser) nodeMap() Form {
	nodes := &NodeMap{Name: p.name()}
	if p.is("{") {
		nodes.Body = p.block()
	}
	return nodes
}

func (p *parser) skip() Form {
	if p.has(0, numberToken) && p.has(1, nameToken) && p.startsArgument(1) {
		count := p.take()
		if n, whole := count.value.(int64); !whole || n < 1 {
			p.failf(count.Pos, "skip takes a positive integer, not %s", count.text)
		}
		return &SkipCount{Count: int(value.Integer(count.value)), Target: p.ref()}
	}
	skip := new(Skip)
	if p.isAt(p.skipNames(0, ","), "of") {
		p.portsOf(skip, separated(p, p.name))
		return skip
	}
	separated(p, func() *Skip { return p.skipped(skip) })
	return skip
}

func (p *parser) skipped(skip *Skip) *Skip {
	var ports []Name
	end := p.skipNames(1, ",")
	switch {
	case p.is("(") && p.isAt(end, "of"):
		p.enclosed("(", ")", func() { p.portsOf(skip, separated(p, p.name)) })
	case p.is("(") && p.isAt(end, ")") && p.isAt(end+1, "of"):
		p.enclosed("(", ")", func() { ports = separated(p, p.name) })
		p.portsOf(skip, ports)
	default:
		skip.Sources = append(skip.Sources, p.pipeline())
	}
	return skip
}

// portsOf parses "of NAME", and adds those ports of the call to skip.
func (p *parser) portsOf(skip *Skip, ports []Name) {
	p.expect("of")
	call := p.name()
	for _, port := range ports {
		skip.Sources = append(skip.Sources, &Lookup{call.Pos, call, literal(port)})
	}
}

// failure parses the code and message of fail or abort.
func (p *parser) failure() (operands []Expr) {
	if _, isCode := value.Code(p.peek(0).word); isCode && !p.isAt(1, ".") {
		operands = append(operands, literal(p.name()))
	}
	for len(operands) < 2 && p.startsArgument(0) {
		operands = append(operands, p.expr())
	}
	return operands
}
