// Package scope decides what of a record a tool sees.
package scope

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

// All is the field of a wildcard.
const All = "*"

// A Ref names a field of a namespace, or all of them.
type Ref struct {
	Namespace, Field string
	// Default is the JSON to use for a missing field, which otherwise fails.
	Default string
	// IfPresent says that [Scope.Nested] leaves a missing field out.
	IfPresent bool
}

// ParseRef reads "ns.field", "ns.a.b", "ns.field?" or "ns.*".
func ParseRef(text string) (ref Ref, _ error) {
	name, optional := strings.CutSuffix(strings.TrimSpace(text), "?")
	if optional {
		ref.Default = object.Null
	}
	ref.Namespace, ref.Field, _ = strings.Cut(name, ".")
	if ref.Field == "" || ref.Field != All && strings.HasSuffix(ref.Field, All) {
		return ref, fmt.Errorf("%q is not of the form namespace.field or namespace.*", text)
	}
	return ref, nil
}

func (r Ref) String() string { return r.Namespace + "." + r.Field }

func (r Ref) covers(other Ref) bool {
	return r.Namespace == other.Namespace && (r.Field == All || r.Field == other.Field || strings.HasPrefix(other.Field, r.Field+"."))
}

// A Scope is the observed fields of an action.
type Scope struct {
	observe, hidden []Ref
	// named counts the namespaces in which a field is observed by name.
	named     map[string]int
	wildcards int
}

// New returns what is left of observe after drop. A field that is passed
// through is hidden too, unless observe names it.
func New(observe, drop, passthrough []Ref) *Scope {
	s := &Scope{hidden: slices.Clone(drop), named: map[string]int{}}
	for _, ref := range observe {
		isSame := func(other Ref) bool { return other.String() == ref.String() }
		if slices.ContainsFunc(s.observe, isSame) || slices.ContainsFunc(drop, func(d Ref) bool { return d.covers(ref) }) {
			continue
		}
		s.observe = append(s.observe, ref)
		if ref.Field == All {
			s.wildcards++
		} else {
			s.named[ref.Field]++
		}
	}
	for _, ref := range passthrough {
		if ref.Field != All && !slices.ContainsFunc(s.observe, ref.covers) {
			s.hidden = append(s.hidden, ref)
		}
	}
	return s
}

// MayShow reports whether a field or a namespace of this name can be observed.
func (s *Scope) MayShow(name string) bool {
	return s.wildcards > 0 || slices.ContainsFunc(s.observe, func(ref Ref) bool {
		return ref.Namespace == name || ref.Field == name || strings.HasPrefix(ref.Field, name+".")
	})
}

// visible returns a namespace less its hidden fields.
func (s *Scope) visible(content object.Object, namespace string) object.Object {
	fields := object.Parse(content.Get(namespace))
	for _, ref := range s.hidden {
		if ref.Namespace == namespace {
			fields = fields.Without(ref.Field)
		}
	}
	return fields
}

// value is null in a namespace whose action was skipped.
func (r Ref) value(content, fields object.Object) (string, error) {
	if value := cmp.Or(fields.Find(r.Field), r.Default); value != "" {
		return value, nil
	}
	if content.Get(r.Namespace) == object.Null {
		return object.Null, nil
	}
	return "", fmt.Errorf("the record has no field %s%s", r, suggest.Nearest(r.Field, fields.Names()))
}

// Nested returns what a record tool gets: the fields under their namespaces.
func (s *Scope) Nested(content object.Object) (seen object.Object, _ error) {
	for _, ref := range s.observe {
		fields, sofar := s.visible(content, ref.Namespace), object.Parse(seen.Get(ref.Namespace))
		if ref.Field == All {
			for _, field := range sofar {
				fields = fields.With(field.Name, cmp.Or(fields.Get(field.Name), field.Value))
			}
			seen = seen.With(ref.Namespace, fields.String())
			continue
		}
		value, err := ref.value(content, fields)
		if err != nil && ref.IfPresent {
			continue
		} else if err != nil {
			return nil, err
		}
		seen = seen.With(ref.Namespace, sofar.WithPath(ref.Field, value, fields).String())
	}
	return seen, nil
}

// Flat returns what a file tool gets: the fields under their bare names, or as
// "namespace.field" where those could clash.
func (s *Scope) Flat(content object.Object) (seen object.Object, _ error) {
	add := func(namespace string, field object.Field, qualified bool) {
		if qualified {
			field.Name = namespace + "." + field.Name
		}
		seen = append(seen, field)
	}
	for _, ref := range s.observe {
		fields := s.visible(content, ref.Namespace)
		if ref.Field != All {
			value, err := ref.value(content, fields)
			if err != nil {
				return nil, err
			}
			add(ref.Namespace, object.Field{Name: ref.Field, Value: value}, s.named[ref.Field] > 1)
			continue
		}
		for _, field := range fields {
			if !slices.ContainsFunc(s.observe, func(r Ref) bool { return r.Namespace == ref.Namespace && r.Field == field.Name }) {
				add(ref.Namespace, field, s.wildcards > 1 || s.named[field.Name] > 0)
			}
		}
	}
	return seen, nil
}
