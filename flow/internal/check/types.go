package check

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

func (c *checker) typeOf(written *syntax.Type) *builtin.Type {
	if written == nil {
		return new(builtin.Type)
	}
	t := &builtin.Type{Name: written.Text}
	basic, isBasic := builtin.TypeNames[syntax.Keyword(written.Text)]
	switch {
	case written.Quoted && strings.Contains(t.Name, "/"):
		t.Kind = builtin.Media
	case isBasic:
		t.Kind = basic.Kind
	case c.structs[t.Name] != nil:
		t.Kind, t.Struct = builtin.Structure, c.structs[t.Name]
	case strings.Contains(t.Name, "."):
		t.Kind = builtin.Tag
		return t
	case t.Name == "float" || t.Name == "double":
		c.Addf(written.Pos, `unknown type %q; did you mean "number"?`, t.Name)
	default:
		c.unknown(written.Name, "type", both(builtin.TypeNames, c.structs))
	}
	if len(written.Params) > basic.Params {
		c.Addf(written.Pos, "the type %s takes at most %d parameters, not %d", t.Name, basic.Params, len(written.Params))
	}
	for _, param := range written.Params {
		if item := c.typeOf(param); t.Kind == builtin.List {
			t.Item = item
		}
	}
	return t
}

func (c *checker) declareStructs(structs []*syntax.Struct) {
	declared := make([]*builtin.Struct, len(structs))
	for i, s := range structs {
		declared[i] = &builtin.Struct{Name: s.Text, Description: s.Description}
		if _, taken := builtin.TypeNames[syntax.Keyword(s.Text)]; taken {
			c.Addf(s.Pos, "%q is a built-in type; give the struct another name", s.Text)
		} else if c.structs[s.Text] != nil {
			c.Addf(s.Pos, "the struct %q is declared twice", s.Text)
		} else {
			c.structs[s.Text] = declared[i]
		}
	}
	for i, s := range structs {
		seen := map[string]bool{}
		for _, field := range s.Fields {
			if seen[field.Text] {
				c.Addf(field.Pos, "the field %q is declared twice", field.Text)
			}
			seen[field.Text] = true
			declared[i].Fields = append(declared[i].Fields, c.field(field))
		}
	}
}

func (c *checker) field(written *syntax.Field) *builtin.Field {
	f := &builtin.Field{
		Name: written.Text, Description: written.Description, Type: c.typeOf(written.Type),
		Required: written.Required, Unique: written.Unique != nil, Low: written.Low, High: written.High,
	}
	if f.Unique && f.Type.Kind != builtin.List {
		c.Addf(*written.Unique, `"unique" applies to a list, not to %s`, f.Type.Name)
	}
	if written.Range != nil {
		c.checkRange(*written.Range, f)
	}
	if written.Matching != nil {
		var err error
		f.Pattern = written.Matching.Text
		if f.Matches, err = builtin.Regexp(f.Pattern); err != nil {
			c.Addf(written.Matching.Pos, "%.200v", err)
		} else if f.Type.Kind != builtin.String {
			c.Addf(written.Matching.Pos, `"matching" applies to a string, not to %s`, f.Type.Name)
		}
	}
	if written.Default != nil {
		f.Default = c.constant(written.Default, "a default")
		c.checkKind(written.Default.At(), f, f.Default)
	}
	if written.OneOf != nil {
		c.choices(written.OneOf, f)
	}
	return f
}

func (c *checker) checkRange(at syntax.Pos, f *builtin.Field) {
	magnitudes := []builtin.Kind{builtin.Number, builtin.Integer, builtin.Duration, builtin.Time}
	switch {
	case !f.Type.HasLength() && !slices.Contains(magnitudes, f.Type.Kind):
		c.Addf(at, "a range does not apply to %s, which has no length or magnitude", f.Type.Name)
	case f.Low == nil && f.High == nil:
		c.Addf(at, "a range needs a bound on at least one side, as in 1..")
	case f.Low != nil && f.High != nil && value.Compare(f.Low, f.High) > 0:
		c.Addf(at, "the range is reversed; did you mean %s..%s?", value.Text(f.High), value.Text(f.Low))
	case f.Type.HasLength() && min(value.Float(f.Low), value.Float(f.High)) < 0:
		c.Addf(at, "a length cannot be negative")
	}
}

func (c *checker) choices(written syntax.Expr, f *builtin.Field) {
	given := c.constant(written, `what follows "one of"`)
	if list, ok := given.(*value.List); ok {
		f.OneOf = slices.Clone(list.Items)
	} else {
		f.OneOf = []value.Value{given}
	}
	if len(f.OneOf) == 0 {
		c.Addf(written.At(), `"one of" needs at least one choice`)
	}
	for i, choice := range f.OneOf {
		c.checkKind(written.At(), f, choice)
		if kind := f.Type.Kind; choice != nil && (kind == builtin.Duration || kind == builtin.Time || kind == builtin.Bytes) {
			f.OneOf[i], _ = f.Type.Cast(choice) // these casts cannot fail
		}
	}
}

func (c *checker) checkKind(at syntax.Pos, f *builtin.Field, constant value.Value) {
	var fits []builtin.Kind
	switch constant.(type) {
	case nil:
		return
	case bool:
		fits = []builtin.Kind{builtin.Bool}
	case int64:
		fits = []builtin.Kind{builtin.Integer, builtin.Number, builtin.Duration, builtin.Time}
	case float64:
		fits = []builtin.Kind{builtin.Number, builtin.Duration, builtin.Time}
	case string:
		fits = []builtin.Kind{builtin.String, builtin.Bytes, builtin.Duration, builtin.Time}
	case time.Duration:
		fits = []builtin.Kind{builtin.Duration}
	case *value.List:
		fits = []builtin.Kind{builtin.List}
	default:
		fits = []builtin.Kind{builtin.Object, builtin.Structure}
	}
	if !slices.Contains(append(fits, builtin.Any, builtin.Media, builtin.Tag), f.Type.Kind) {
		c.Addf(at, "the field %q is of the type %s, and this is %s", f.Name, f.Type.Name, value.Kind(constant))
	}
}

// A shape is the fields that a record is known to have. nil says nothing.
type shape struct {
	fields    []string // of a pattern
	structure *builtin.Struct
}

func shapeOf(t *builtin.Type) *shape {
	if t == nil || t.Struct == nil {
		return nil
	}
	return &shape{structure: t.Struct}
}

func patternShape(pattern *builtin.Pattern) *shape {
	if pattern == nil || pattern.Names == nil {
		return nil
	}
	return &shape{fields: pattern.Names}
}

// structField reports a field that s does not have, and then returns nil.
func (c *checker) structField(s *builtin.Struct, name syntax.Name) *builtin.Field {
	c.spend(name.Pos, len(s.Fields)/256)
	if at := slices.IndexFunc(s.Fields, func(f *builtin.Field) bool { return f.Name == name.Text }); at >= 0 {
		return s.Fields[at]
	}
	var names []string
	for _, field := range s.Fields {
		names = append(names, field.Name)
	}
	c.unknown(name, s.Name+" field", slices.Values(names))
	return nil
}

// narrow returns the shape of what key finds in a record of the shape from.
func (c *checker) narrow(from *shape, key syntax.Expr) *shape {
	name, named := textOf(key)
	switch {
	case from == nil || !named:
	case from.structure != nil:
		return shapeOf(cmp.Or(c.structField(from.structure, name), new(builtin.Field)).Type)
	case !slices.Contains(from.fields, name.Text):
		c.unknown(name, "capture", slices.Values(from.fields))
	}
	return nil
}

// textOf returns the text of a string literal.
func textOf(x syntax.Expr) (syntax.Name, bool) {
	if literal, ok := x.(*syntax.Literal); ok {
		text, ok := literal.Value.(string)
		return syntax.Name{Pos: literal.Pos, Text: text}, ok
	}
	return syntax.Name{}, false
}
