package builtin

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// MediaType returns the media type of a port of type t.
func (t *Type) MediaType() string {
	switch t.Kind {
	case String:
		return mesh.TypeText
	case Bytes:
		return mesh.TypeBytes
	case Media:
		return t.Name
	}
	return mesh.TypeJSON
}

// JSONSchema describes a port of type t. It is nil if any value will do.
func (t *Type) JSONSchema() json.RawMessage {
	if t.Kind == Bytes {
		return nil
	}
	definitions := new(value.Record)
	schema := t.describe(definitions)
	if t.Kind == Structure {
		schema = t.Struct.describe(definitions)
	}
	if definitions.Len() > 0 && (t.Kind != Structure || t.Struct.nests()) {
		schema.Set("$defs", definitions)
	}
	if schema.Len() == 0 {
		return nil
	}
	return value.JSON(schema)
}

var jsonTypes = map[Kind]value.Value{
	String: "string", Bytes: "string", Number: "number", Integer: "integer", Bool: "boolean", List: "array", Object: "object",
	Duration: value.NewList("string", "number"), Time: value.NewList("string", "number"),
}

func (t *Type) describe(definitions *value.Record) *value.Record {
	schema := new(value.Record)
	if name, ok := jsonTypes[t.Kind]; ok {
		schema.Set("type", name)
	}
	if t.Item != nil {
		schema.Set("items", t.Item.describe(definitions))
	}
	if t.Struct != nil {
		if !definitions.Has(t.Name) {
			definitions.Set(t.Name, nil) // ends a recursion
			definitions.Set(t.Name, t.Struct.describe(definitions))
		}
		schema.Set("$ref", "#/$defs/"+t.Name)
	}
	return schema
}

func (t *Type) innermost() *Type {
	for t.Item != nil {
		t = t.Item
	}
	return t
}

func (s *Struct) nests() bool {
	for _, field := range s.Fields {
		if field.Type.innermost().Struct != nil {
			return true
		}
	}
	return false
}

// HoldsBytes reports whether s has bytes in it, at any depth.
func (s *Struct) HoldsBytes() bool { return (&Type{Kind: Structure, Struct: s}).holds(Bytes) }

func (t *Type) holds(kinds ...Kind) bool {
	seen := map[*Struct]bool{}
	for todo := []*Type{t}; len(todo) > 0; todo = todo[1:] {
		if inner := todo[0].innermost(); slices.Contains(kinds, inner.Kind) {
			return true
		} else if inner.Struct != nil && !seen[inner.Struct] {
			seen[inner.Struct] = true
			for _, field := range inner.Struct.Fields {
				todo = append(todo, field.Type)
			}
		}
	}
	return false
}

func (s *Struct) describe(definitions *value.Record) *value.Record {
	properties := new(value.Record)
	var required []value.Value
	for _, field := range s.Fields {
		properties.Set(field.Name, field.describe(definitions))
		if field.Required && field.Default == nil {
			required = append(required, field.Name)
		}
	}
	schema := new(value.Record).Set("type", "object").Set("title", s.Name).Set("properties", properties)
	setIf(schema, s.Description != "", "description", s.Description)
	setIf(schema, required != nil, "required", value.NewList(required...))
	return schema
}

var rangeKeywords = map[Kind][2]string{
	String: {"minLength", "maxLength"}, List: {"minItems", "maxItems"}, Object: {"minProperties", "maxProperties"},
	Number: {"minimum", "maximum"}, Integer: {"minimum", "maximum"},
}

func (f *Field) describe(definitions *value.Record) *value.Record {
	schema := f.Type.describe(definitions)
	keywords, ranged := rangeKeywords[f.Type.Kind]
	for i, bound := range []value.Value{f.Low, f.High} {
		if ranged && bound != nil && f.Type.HasLength() {
			schema.Set(keywords[i], min(value.Integer(bound), 1<<31-1))
		} else if ranged && bound != nil {
			schema.Set(keywords[i], value.Number(bound))
		}
	}
	setIf(schema, f.Description != "", "description", f.Description)
	setIf(schema, f.Default != nil, "default", f.Default)
	setIf(schema, f.Unique, "uniqueItems", true)
	setIf(schema, f.OneOf != nil && (ranged || f.Type.Kind == Any), "enum", value.NewList(f.OneOf...))
	setIf(schema, f.Pattern != "" && isLinear(f.Pattern), "pattern", f.Pattern)
	return schema
}

func setIf(schema *value.Record, wanted bool, key string, v value.Value) {
	if wanted {
		schema.Set(key, v)
	}
}

// isLinear reports whether the mesh's validator can run the expression.
func isLinear(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}
