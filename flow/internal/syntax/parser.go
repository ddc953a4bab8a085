package syntax

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A parser reads tokens by recursive descent. On a mistake it panics with a
// bailout, which [parser.line] turns into skipping the rest of the statement.
type parser struct {
	source string
	tokens []token
	at     int
	errors *Errors
	mode
}

// mode is the state that a bailout restores.
type mode struct {
	depth    int
	brackets int  // within them, line breaks mean nothing
	header   bool // a "{" outside brackets opens a block
}

type bailout struct{}

func (p *parser) failf(at Pos, format string, args ...any) {
	p.errors.Addf(at, format, args...)
	panic(bailout{})
}

// expected fails at the current token.
func (p *parser) expected(what string) {
	next, hint := p.tokens[p.at], ""
	if next.kind == numberToken && next.text[0] == '-' {
		hint = `; to subtract, put a space after "-"`
	}
	switch {
	case p.peek(0).kind == endToken && p.at > 0:
		last := p.tokens[p.at-1]
		p.failf(Pos{last.Line, last.Column + len([]rune(last.text))}, "expected %s after %.40q", what, last.text)
	case next.kind == badToken:
		p.failf(next.Pos, "%s", next.value)
	}
	p.failf(next.Pos, "expected %s, found %.40q%s", what, next.text, hint)
}

// across returns the token ahead of the current one, on whatever line.
func (p *parser) across(ahead int) *token { return &p.tokens[min(p.at+ahead, len(p.tokens)-1)] }

// peek is across, but gives the end for a token that begins another statement.
func (p *parser) peek(ahead int) *token {
	if next := p.across(ahead); !next.fresh || p.brackets > 0 {
		return next
	}
	return p.across(len(p.tokens))
}

// join ignores a line break before the current token.
func (p *parser) join() { p.tokens[p.at].fresh = false }

func (p *parser) take() *token {
	next := p.across(0)
	p.at = min(p.at+1, len(p.tokens)-1)
	return next
}

func (p *parser) isAt(ahead int, words ...string) bool {
	return slices.Contains(words, p.peek(ahead).word)
}

func (p *parser) is(words ...string) bool { return p.isAt(0, words...) }

func (p *parser) has(ahead int, kind tokenKind) bool { return p.peek(ahead).kind == kind }

func (p *parser) accept(word string) bool {
	found := p.is(word)
	if found {
		p.take()
	}
	return found
}

// acceptAcross is accept for a word that may begin a line.
func (p *parser) acceptAcross(word string) bool {
	if p.across(0).word == word && (p.across(0).kind == markToken || !p.usedAsName()) {
		p.join()
	}
	return p.accept(word)
}

// usedAsName reports whether the current word is a name, even if it is a keyword.
func (p *parser) usedAsName() bool { return p.isAt(1, "->", "|", "=", "<-", ".", "[") }

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.expected(fmt.Sprintf("%q", word))
	}
}

func (p *parser) expectKind(kind tokenKind, what string) *token {
	if !p.has(0, kind) {
		p.expected(what)
	}
	return p.take()
}

// nest counts a level of nesting, and returns what ends it.
func (p *parser) nest() func() {
	before := p.mode
	p.depth++
	if p.depth > limits.Nesting {
		p.failf(p.across(0).Pos, "the nesting is deeper than the limit of %d", limits.Nesting)
	}
	return func() { p.mode = before }
}

// enclosed parses content between two marks.
func (p *parser) enclosed(open, shut string, content func()) {
	defer p.nest()()
	p.expect(open)
	p.brackets++
	p.header = false
	content()
	p.expect(shut)
}

// enclosedList parses items between two marks, with commas between or after them.
func (p *parser) enclosedList(open, shut string, item func()) {
	p.enclosed(open, shut, func() {
		for more := true; more && !p.is(shut); more = p.accept(",") {
			item()
		}
	})
}

// separated parses one or more items. A comma before "name:" is not theirs: it
// begins the next argument of a call.
func separated[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.is(",") && (p.brackets == 0 || !p.isAt(2, ":") && !p.isAt(1, ")")) {
		p.take()
		p.join()
		items = append(items, item())
	}
	return items
}

func (p *parser) name() Name {
	name := p.expectKind(nameToken, "a name")
	return Name{name.Pos, name.text}
}

func (p *parser) ref() Ref {
	ref := Ref{p.name()}
	for p.accept(".") {
		ref = append(ref, p.name())
	}
	return ref
}

func (r Ref) String() string {
	parts := make([]string, len(r))
	for i, name := range r {
		parts[i] = name.Text
	}
	return strings.Join(parts, ".")
}

func (p *parser) dotted() Name {
	if p.has(0, stringToken) {
		return p.text()
	}
	ref := p.ref()
	return Name{ref[0].Pos, ref.String()}
}

// text parses one string.
func (p *parser) text() Name {
	text := p.expectKind(stringToken, "a string")
	return Name{text.Pos, value.Text(text.value)}
}

// texts parses adjacent strings as one.
func (p *parser) texts() Name {
	first := p.text()
	parts := []string{first.Text}
	for p.has(0, stringToken) {
		parts = append(parts, p.text().Text)
	}
	return Name{first.Pos, strings.Join(parts, "")}
}

func (p *parser) count() int {
	return int(value.Integer(p.expectKind(numberToken, "a number").value))
}

func (p *parser) parallel() int {
	at, count := p.across(0).Pos, p.count()
	if count > limits.Parallel {
		p.failf(at, "parallel %d is over the limit of %d", count, limits.Parallel)
	}
	return max(count, 1)
}

func (p *parser) duration() *time.Duration {
	return new(value.Duration(p.expectKind(durationToken, "a duration, such as 5s,").value))
}

// lines parses the lines of a block.
func (p *parser) lines(parse func()) {
	defer p.nest()()
	open := p.across(0).Pos
	p.expect("{")
	p.header = false
	for p.join(); !p.accept("}"); p.join() {
		if p.has(0, endToken) {
			p.failf(open, `this "{" has no closing "}"`)
		}
		p.line(func() {
			parse()
			if !p.has(0, endToken) && !p.is("}") {
				p.expected("the end of the line")
			}
		})
	}
}

// line runs parse. After a mistake it skips to the next statement.
func (p *parser) line(parse func()) {
	start, before := p.at, p.mode
	defer func() {
		if problem := recover(); problem == (bailout{}) {
			p.mode = before
			p.resume(start)
		} else if problem != nil {
			panic(problem)
		}
	}()
	parse()
}

func (p *parser) resume(start int) {
	failed, braces := max(p.at, start+1), 0
	for p.at = start; p.across(0).kind != endToken; p.take() {
		next := p.across(0)
		ends := next.word == "}" && p.at > start || next.fresh && !slices.Contains([]string{"|", "->", ")", "]"}, next.word)
		if braces <= 0 && p.at >= failed && ends && !p.errors.Full() {
			return
		}
		switch next.word {
		case "{":
			braces++
		case "}":
			braces--
		}
	}
}
