// Package guard evaluates the SQL-like conditions that decide whether a tool
// runs for a record.
package guard

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// maxTokens bounds a condition, and with it the parser's depth.
const maxTokens = 10000

var (
	token    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[\pL_][\pL\pN_.-]*|[=!<>]=|\S`)
	quoted   = regexp.MustCompile(`(?s)^["'].`)
	number   = regexp.MustCompile(`^-?\d`)
	name     = regexp.MustCompile(`^[\pL_]`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\n`, "\n", `\t`, "\t")
	literals = map[string]string{"true": "true", "false": "false", "null": "null", "none": "null"}
	keywords = []string{"and", "or", "not", "in", "is", "like", "contains", "between"}
)

// A Condition is a parsed guard.
type Condition struct {
	root expression
	// Namespaces are those that the condition names.
	Namespaces []string
}

// A parser keeps its first error, and from then on sees the end of the text.
type parser struct {
	tokens, namespaces []string
	err                error
}

// Parse reads a condition.
func Parse(text string) (*Condition, error) {
	p := &parser{tokens: token.FindAllString(text, maxTokens+1)}
	if len(p.tokens) > maxTokens {
		return nil, fmt.Errorf("the condition is over the limit of %d words and signs", maxTokens)
	}
	root := p.or()
	if len(p.tokens) > 0 {
		p.unexpected("AND, OR or a comparison such as ==")
	}
	return &Condition{root, p.namespaces}, p.err
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err, p.tokens = err, nil
	}
}

func (p *parser) unexpected(wanted string) {
	if len(p.tokens) == 0 {
		p.fail(fmt.Errorf("the condition ends where %s should be", wanted))
		return
	}
	p.fail(fmt.Errorf("the condition has %s where %s should be", p.tokens[0], wanted))
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return strings.ToLower(p.tokens[0])
}

func (p *parser) next() (text string) {
	text, p.tokens = p.tokens[0], p.tokens[1:]
	return text
}

func (p *parser) take(word string) bool {
	if p.peek() != word {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(word string) {
	if !p.take(word) {
		p.unexpected(strings.ToUpper(word))
	}
}

func (p *parser) or() expression {
	left := p.and()
	for p.take("or") {
		left = logical(true, left, p.and())
	}
	return left
}

func (p *parser) and() expression {
	left := p.not()
	for p.take("and") {
		left = logical(false, left, p.not())
	}
	return left
}

func (p *parser) not() expression {
	if p.take("not") {
		return negation(p.not())
	}
	return p.comparison()
}

func (p *parser) comparison() expression {
	left := p.operand()
	if p.take("is") {
		negated := p.take("not")
		p.expect("null")
		return isNull(left, negated)
	}
	if holds, ok := comparisons[p.peek()]; ok {
		p.next()
		return test(holds, false, left, p.rightOperand())
	}
	negated := p.take("not")
	switch {
	case p.take("in"):
		if p.take("(") {
			return test(isIn, negated, left, call(list, p.operands(")", p.rightOperand)))
		}
		return test(isIn, negated, left, p.operand())
	case p.take("contains"):
		return test(contains, negated, left, p.rightOperand())
	case p.take("like"):
		return test(like, negated, left, p.rightOperand())
	case p.take("between"):
		low := p.rightOperand()
		p.expect("and")
		return test(between, negated, left, low, p.rightOperand())
	case negated:
		p.unexpected("IN, CONTAINS, LIKE or BETWEEN")
	}
	return left
}

// rightOperand refuses a bare word, which is nearly always an unquoted string.
func (p *parser) rightOperand() expression {
	word := p.peek()
	indexed := len(p.tokens) > 1 && p.tokens[1] == "["
	if name.MatchString(word) && !indexed && !strings.Contains(word, ".") && literals[word] == "" && functions[word] == nil && !slices.Contains(keywords, word) {
		p.fail(fmt.Errorf(`%s needs quotes if it is a string ("%[1]s"), or its namespace if it is a field`, p.tokens[0]))
	}
	return p.operand()
}

func (p *parser) operand() expression {
	switch word := p.peek(); {
	case p.take("("):
		defer p.expect(")")
		return p.or()
	case p.take("["):
		return call(list, p.operands("]", p.rightOperand))
	case word == `"` || word == "'":
		p.fail(errors.New("the condition has a string with no closing quote"))
	case quoted.MatchString(word):
		return constant(object.Quote(p.text()))
	case number.MatchString(word):
		return constant(p.next())
	case literals[word] != "":
		return constant(literals[strings.ToLower(p.next())])
	case name.MatchString(word) && !slices.Contains(keywords, word):
		return p.fieldOrCall()
	default:
		p.unexpected("a value")
	}
	return nil
}

func (p *parser) fieldOrCall() expression {
	word := p.next()
	if !p.take("(") {
		return p.field(word)
	}
	lower, arguments := strings.ToLower(word), p.operands(")", p.operand)
	if functions[lower] == nil {
		p.fail(fmt.Errorf("%s is not one of the functions len, str, int, float, abs, min and max", word))
	} else if len(arguments) == 0 || len(arguments) > 1 && lower != "min" && lower != "max" {
		p.fail(fmt.Errorf("%s cannot take %d values", word, len(arguments)))
	}
	return call(functions[lower], arguments)
}

// field reads the rest of a path, such as ["First Name"].initial.
func (p *parser) field(path string) expression {
	for {
		if p.take("[") {
			if !quoted.MatchString(p.peek()) {
				p.unexpected("a field's name in quotes")
				return nil
			}
			path += "." + p.text()
			p.expect("]")
		} else if p.peek() == "." && len(p.tokens) > 1 && name.MatchString(p.tokens[1]) {
			path += p.next() + p.next()
		} else {
			break
		}
	}
	if namespace, rest, qualified := strings.Cut(path, "."); qualified {
		p.namespaces = append(p.namespaces, namespace)
		if word := p.peek(); name.MatchString(word) && !slices.Contains(keywords, word) {
			p.fail(fmt.Errorf("%s cannot follow %s; a name with a space is written %s[%q]", p.tokens[0], path, namespace, rest+" "+p.tokens[0]))
		}
	}
	return field(path)
}

// text takes a quoted string.
func (p *parser) text() string {
	text := p.next()
	return unescape.Replace(text[1 : len(text)-1])
}

func (p *parser) operands(closing string, operand func() expression) (all []expression) {
	for p.err == nil && !p.take(closing) {
		all = append(all, operand())
		if p.peek() != closing {
			p.expect(",")
		}
	}
	return all
}

func constant(json string) expression {
	parsed := gjson.Parse(json)
	return func(object.Object) (value, error) { return parsed, nil }
}
