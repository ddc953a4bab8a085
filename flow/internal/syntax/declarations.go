package syntax

import "strings"

// Parse reads a source that has been through [Normalize]. After mistakes, which
// it adds to errors, the tree holds what could be read.
func Parse(source string, errors *Errors) *File {
	p, file := &parser{source: source, tokens: lex(source), errors: errors}, new(File)
	if p.across(0).kind == endToken {
		errors.Addf(Pos{1, 1}, "the source declares nothing; begin with: flow NAME {")
	}
	for p.join(); !p.has(0, endToken); p.join() {
		p.line(func() {
			switch {
			case p.is("flow"):
				p.flow(file)
			case p.accept("struct"):
				p.structure(file)
			default:
				p.expected(`"flow" or "struct"`)
			}
		})
	}
	return file
}

func (p *parser) flow(file *File) {
	flow := &Flow{Name: Name{Pos: p.take().Pos}}
	if !p.is("{") {
		flow.Name = p.dotted()
	}
	file.Flows = append(file.Flows, flow)
	p.lines(func() {
		switch {
		case p.describes():
			flow.Description = p.description()
		case p.is("in", "out") && p.has(1, nameToken) && !p.isAt(1, "then", "where") || p.is("in", "out") && p.isAt(2, ":"):
			p.port(flow)
		case p.is("header") && p.has(1, stringToken):
			flow.Headers = append(flow.Headers, p.headerDeclaration())
		default:
			p.statement(&flow.Body)
		}
	})
}

// describes takes the word "describe", if it is the keyword.
func (p *parser) describes() bool {
	return p.across(1).kind == stringToken && p.accept("describe")
}

// description parses the strings that end the line, and the lines after it that
// hold only strings.
func (p *parser) description() string {
	var parts []string
	for {
		if p.has(0, stringToken) {
			parts = append(parts, p.texts().Text)
		}
		count := 0
		for p.across(count).kind == stringToken && (count == 0 || !p.across(count).fresh) {
			count++
		}
		next := p.across(count)
		continued := next.word == "|" || next.word == "->" || next.word == "then" || next.word == "where"
		if count == 0 || continued || !next.fresh && next.word != "}" {
			return strings.Join(parts, "")
		}
		p.join()
	}
}

func (p *parser) port(flow *Flow) {
	port := &Port{Output: p.take().word == "out", Name: p.name()}
	flow.Ports = append(flow.Ports, port)
	p.expect(":")
	if p.is("stream", "required") {
		p.failf(p.peek(0).Pos, "%q comes after the type, as in: string %[1]s", p.peek(0).word)
	}
	port.Type = p.typeName()
	for p.is("stream", "required") {
		if p.take().word == "stream" {
			port.Stream = true
		} else {
			port.Required = true
		}
	}
	port.Description = p.description()
}

func (p *parser) headerDeclaration() *Header {
	p.take()
	header := &Header{Name: p.text()}
	header.Alias = Name{header.Pos, strings.NewReplacer("-", "_", ".", "_").Replace(header.Text)}
	if p.accept("as") {
		header.Alias = p.name()
	}
	if p.accept("default") {
		header.Default = p.constant()
	}
	header.Description = p.description()
	return header
}

// constant parses a value that a description may follow.
func (p *parser) constant() Expr {
	if p.has(0, stringToken) {
		return literal(p.text())
	}
	return p.primary()
}

func literal(text Name) Expr { return &Literal{text.Pos, text.Text} }

func (p *parser) typeName() *Type {
	if !p.has(0, stringToken) && !p.has(0, nameToken) {
		p.expected("a type")
	}
	t := &Type{Quoted: p.has(0, stringToken)}
	t.Name = p.dotted()
	if p.is("[") && !p.isAt(1, "]") {
		p.enclosedList("[", "]", func() { t.Params = append(t.Params, p.typeName()) })
	}
	defer func(before mode) { p.mode = before }(p.mode)
	for p.accept("[") {
		p.nest()
		p.expect("]")
		t = &Type{Name: Name{t.Pos, "list"}, Params: []*Type{t}}
	}
	return t
}

func (p *parser) structure(file *File) {
	declared := &Struct{Name: p.name()}
	file.Structs = append(file.Structs, declared)
	p.lines(func() {
		if p.describes() {
			declared.Description = p.description()
			return
		}
		field := &Field{Name: p.name()}
		declared.Fields = append(declared.Fields, field)
		p.expect(":")
		field.Type = p.typeName()
		for p.limit(field) {
		}
		field.Description = p.description()
	})
}

// limit parses one limit of a field, if there is one.
func (p *parser) limit(field *Field) bool {
	switch at := p.across(0).Pos; {
	case p.accept("required"):
		field.Required = true
	case p.accept("unique"):
		field.Unique = &at
	case p.accept("matching"):
		field.Matching = new(p.text())
	case p.accept("default"):
		field.Default = p.constant()
	case p.accept("one"):
		p.expect("of")
		field.OneOf = p.constant()
	case p.is("..") || p.isBound():
		field.Range = &at
		if p.isBound() {
			field.Low = p.take().value
		}
		p.expect("..")
		if p.isBound() {
			field.High = p.take().value
		}
	default:
		return false
	}
	return true
}

func (p *parser) isBound() bool { return p.has(0, numberToken) || p.has(0, durationToken) }
