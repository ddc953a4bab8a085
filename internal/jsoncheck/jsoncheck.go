// Package jsoncheck compiles a JSON Schema into a check that reads the text of a value
// once, and allocates nothing. It knows the keywords that schemas derived from types have.
// Its "yes" is certain. After its "no", the JSON Schema library decides, and says why.
package jsoncheck

import (
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/actionmesh/actionmesh/internal/jsonscan"
)

// A kinds is a set of JSON Schema's types.
type kinds uint8

const (
	null kinds = 1 << iota
	boolean
	integer
	fraction
	text
	array
	object
	anything = null | boolean | integer | fraction | text | array | object
)

var kindsByName = map[string]kinds{
	"null": null, "boolean": boolean, "integer": integer, "number": integer | fraction, "string": text, "array": array, "object": object,
}

// A Check is one schema. The zero Check says no to everything.
type Check struct {
	kinds kinds
	// choices, if not nil, are the schemas of which one must hold. enum holds only strings.
	choices []*Check
	enum    []string

	bounded          bool
	minimum, maximum float64

	items              *Check
	minItems, maxItems int

	properties map[string]property
	others     *Check
	required   uint64
}

type property struct {
	*Check
	bit uint64 // 0 unless it is required
}

var anyValue = func() *Check {
	c := &Check{kinds: anything, maxItems: math.MaxInt}
	c.items, c.others = c, c
	return c
}()

// Compile returns the check of a schema. nil stands for the empty one.
func Compile(schema *jsonschema.Schema) *Check {
	if schema == nil {
		return anyValue
	}
	rest := *schema
	rest.Title, rest.Description, rest.Default, rest.Examples, rest.Comment, rest.PropertyOrder = "", "", nil, nil, "", nil
	rest.Format, rest.ContentEncoding, rest.ContentMediaType, rest.Defs = "", "", "", nil
	if choices := rest.AnyOf; len(choices) > 0 {
		rest.AnyOf = nil
		return compileChoices(choices, reflect.ValueOf(rest).IsZero())
	}
	rest.Type, rest.Types, rest.Enum, rest.Minimum, rest.Maximum = "", nil, nil, nil, nil
	rest.Items, rest.MinItems, rest.MaxItems, rest.Properties, rest.AdditionalProperties, rest.Required = nil, nil, nil, nil, nil, nil
	if !reflect.ValueOf(rest).IsZero() || len(schema.Required) > 64 {
		return new(Check)
	}
	c := &Check{
		kinds: kindsOf(schema), bounded: schema.Minimum != nil || schema.Maximum != nil,
		minimum: valueOr(schema.Minimum, math.Inf(-1)), maximum: valueOr(schema.Maximum, math.Inf(1)),
		items: Compile(schema.Items), minItems: valueOr(schema.MinItems, 0), maxItems: valueOr(schema.MaxItems, math.MaxInt),
		properties: map[string]property{}, others: Compile(schema.AdditionalProperties),
	}
	c.addProperties(schema)
	if schema.Enum != nil {
		c.kinds, c.enum = c.kinds&text, []string{}
	}
	for _, value := range schema.Enum {
		if choice, ok := value.(string); ok {
			c.enum = append(c.enum, choice)
		}
	}
	return c
}

func compileChoices(choices []*jsonschema.Schema, alone bool) *Check {
	c := new(Check)
	for i := 0; alone && i < len(choices); i++ {
		c.choices = append(c.choices, Compile(choices[i]))
	}
	return c
}

func (c *Check) addProperties(schema *jsonschema.Schema) {
	for name, part := range schema.Properties {
		c.properties[name] = property{Check: Compile(part)}
	}
	for i, name := range schema.Required {
		p, declared := c.properties[name]
		if !declared {
			p.Check = c.others
		}
		p.bit |= 1 << i
		c.properties[name] = p
		c.required |= p.bit
	}
}

func kindsOf(schema *jsonschema.Schema) (set kinds) {
	if schema.Type == "" && schema.Types == nil {
		return anything
	}
	for _, name := range schema.Types {
		set |= kindsByName[name]
	}
	return set | kindsByName[schema.Type]
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}

// AcceptsAnyString reports whether every string is valid.
func (c *Check) AcceptsAnyString() bool {
	return c.kinds&text != 0 && c.enum == nil || slices.ContainsFunc(c.choices, (*Check).AcceptsAnyString)
}

// Accepts reports whether data is certainly JSON, and valid.
func (c *Check) Accepts(data []byte) bool {
	s := jsonscan.Scanner{Data: data}
	return c.value(&s) && s.AtEnd()
}

func (c *Check) value(s *jsonscan.Scanner) bool {
	for _, choice := range c.choices {
		if try := *s; choice.value(&try) {
			s.At = try.At
			return true
		}
	}
	switch s.Peek() {
	case '{':
		return c.kinds&object != 0 && c.object(s)
	case '[':
		return c.kinds&array != 0 && c.array(s)
	case '"':
		value, ok := s.String()
		return ok && c.kinds&text != 0 && (c.enum == nil || value.Plain && slices.Contains(c.enum, string(value.Inner())))
	case 'n':
		return c.kinds&null != 0 && s.Literal("null")
	case 't', 'f':
		return c.kinds&boolean != 0 && (s.Literal("true") || s.Literal("false"))
	}
	return c.number(s)
}

func (c *Check) number(s *jsonscan.Scanner) bool {
	// shortNumber is the length up to which a number with no exponent is within the range of a float.
	const shortNumber = 300
	n, ok := s.Number()
	switch {
	case !ok || c.kinds&integer == 0, c.kinds&fraction == 0 && (n.Fraction || n.Exponent):
		return false
	case !c.bounded && !n.Exponent && len(n.Text) <= shortNumber:
		return true
	}
	if whole, isShort := n.Int(); isShort {
		return float64(whole) >= c.minimum && float64(whole) <= c.maximum
	}
	value, err := strconv.ParseFloat(string(n.Text), 64)
	return err == nil && (!c.bounded || value >= c.minimum && value <= c.maximum)
}

func (c *Check) array(s *jsonscan.Scanner) bool {
	count := 0
	return s.Array(func() bool {
		count++
		return c.items.value(s)
	}) && count >= c.minItems && count <= c.maxItems
}

func (c *Check) object(s *jsonscan.Scanner) bool {
	var seen uint64
	return s.Object(func(key jsonscan.String) bool {
		p, declared := c.properties[string(key.Inner())]
		if !declared {
			p.Check = c.others
		}
		seen |= p.bit
		return (key.Plain || len(c.properties) == 0) && p.value(s)
	}) && seen == c.required
}
