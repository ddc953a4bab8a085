package builtin

import (
	"regexp"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A Pattern is literal text with holes.
type Pattern struct {
	parts []part
	// Names are those of the holes, or nil unless every hole has one.
	Names []string
}

// A reach is how a part takes text.
type reach int

const (
	literal reach = iota
	greedy
	lazy
	integer
	decimal
	boolean
)

type part struct {
	reach    reach
	text     string                   // of a literal
	takes    func(byte) bool          // of a greedy or lazy part
	optional bool                     // it may take nothing
	capture  func(string) value.Value // nil unless it is a hole
}

func inLine(c byte) bool  { return c != '\n' }
func isBlank(c byte) bool { return c != '\n' && !inWord(c) }
func inWord(c byte) bool  { return strings.IndexByte(value.Blanks, c) < 0 }

func asText(text string) value.Value { return strings.Clone(text) }

func asNumber(text string) value.Value { return value.Number(strings.TrimPrefix(text, "+")) }

// ParseIfJSON returns what text holds, or otherwise if it is not JSON.
func ParseIfJSON(text string, otherwise value.Value) value.Value {
	if parsed, err := value.ParseJSON([]byte(text)); err == nil {
		return parsed
	}
	return otherwise
}

var holeKinds = map[string]part{
	"int":      {reach: integer, capture: asNumber},
	"number":   {reach: decimal, capture: asNumber},
	"bool":     {reach: boolean, capture: func(text string) value.Value { return strings.EqualFold(text, "true") }},
	"word":     {reach: greedy, takes: inWord, capture: asText},
	"line":     {reach: greedy, takes: inLine, capture: asText},
	"rest":     {reach: greedy, takes: func(byte) bool { return true }, capture: asText},
	"string":   {reach: lazy, takes: inLine, capture: asText},
	"duration": {reach: lazy, takes: inLine, capture: func(text string) value.Value { return value.Duration(text) }},
	"time":     {reach: lazy, takes: inLine, capture: func(text string) value.Value { return value.Time(text) }},
	"json":     {reach: lazy, takes: inLine, capture: func(text string) value.Value { return ParseIfJSON(text, text) }},
}

var (
	patternToken = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}|[\s\v]+|[^\s\v{}]+|[{}]`)
	holeName     = regexp.MustCompile(`^[A-Za-z0-9_-]*$`)
)

// CompilePattern returns INVALID_ARGUMENT for an invalid pattern.
func CompilePattern(source string) (*Pattern, error) {
	p := new(Pattern)
	tokens := patternToken.FindAllString(source, limits.PatternParts+1)
	if len(tokens) > limits.PatternParts {
		return nil, value.Invalidf("the pattern has more parts than the limit of %d", limits.PatternParts)
	}
	for i, token := range tokens {
		if problem := p.add(token, i == len(tokens)-1); problem != "" {
			return nil, value.Invalidf("the pattern %.80q %s", source, problem)
		}
	}
	if len(p.Names) == 0 {
		return nil, value.Invalidf("the pattern %.80q has no hole, such as {name}", source)
	}
	if slices.Contains(p.Names, "") {
		p.Names = nil
	}
	return p, nil
}

func (p *Pattern) add(token string, last bool) (problem string) {
	switch {
	case token == "{" || token == "}":
		return "has an unbalanced brace; write {{ or }} for the character"
	case token == "{{" || token == "}}":
		p.parts = append(p.parts, part{text: token[:1]})
	case token[0] == '{':
		return p.addHole(token[1:len(token)-1], last)
	case inWord(token[0]):
		p.parts = append(p.parts, part{text: token})
	case strings.Contains(token, "\n"):
		blanks := part{reach: greedy, takes: isBlank, optional: true}
		p.parts = append(p.parts, blanks, part{text: "\n"}, blanks)
	default:
		p.parts = append(p.parts, part{reach: greedy, takes: isBlank})
	}
	return ""
}

func (p *Pattern) addHole(hole string, last bool) (problem string) {
	name, kind, hasKind := strings.Cut(hole, ":")
	if !hasKind {
		kind = "string"
	}
	next, known := holeKinds[kind]
	switch {
	case !known:
		return "has a hole of an unknown kind; the kinds are int, number, bool, word, line, rest, string, duration, time and json"
	case !holeName.MatchString(name):
		return "has a hole whose name is not made of A-Z a-z 0-9 _ -"
	case name != "" && slices.Contains(p.Names, name):
		return "has two holes named " + name
	case kind == "rest" && !last:
		return "goes on after a hole of the kind rest"
	case next.reach == lazy && last:
		next.reach = greedy
	}
	p.parts, p.Names = append(p.parts, next), append(p.Names, name)
	return ""
}

// Match returns the captures of the leftmost match in text, or nil.
func (p *Pattern) Match(text string) (value.Value, error) {
	s, err := newSearch(p.parts, text)
	if err != nil {
		return nil, err
	}
	start, found := s.leftmost()
	if !found {
		return nil, nil
	}
	return p.captures(text, start, s.ends), nil
}

func (p *Pattern) captures(text string, start int, ends []int) value.Value {
	var captured []value.Value
	for i, part := range p.parts {
		if part.capture != nil {
			captured = append(captured, part.capture(text[start:ends[i]]))
		}
		start = ends[i]
	}
	if p.Names == nil {
		return value.NewList(captured...)
	}
	record := new(value.Record)
	for i, name := range p.Names {
		record.Set(name, captured[i])
	}
	return record
}
