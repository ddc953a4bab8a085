package typegen

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Past these bounds a part of a port's schema is any value. References can make a small schema stand for a huge one.
const (
	maxDepth = 24
	maxParts = 4096
)

// maxExactInteger is the largest integer that a JavaScript number tells from its neighbours.
const maxExactInteger = 1<<53 - 1

var scalars = map[string]kind{"null": nullKind, "boolean": boolKind, "number": numberKind}

// A schemaReader reads the JSON Schema of one port. A keyword that it does not
// know is ignored, which only makes a type wider.
type schemaReader struct {
	*model
	root gjson.Result
	// seen has the records by the text of their schemas.
	seen         map[string]*record
	depth, parts int
}

// readSchema names the records that it finds after name.
func (m *model) readSchema(name string, schema []byte) valueType {
	r := schemaReader{model: m, root: gjson.ParseBytes(schema), seen: map[string]*record{}}
	return r.read(name, r.root)
}

func (r *schemaReader) read(name string, schema gjson.Result) valueType {
	r.parts++
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth || r.parts > maxParts {
		return valueType{}
	}
	keywords := schema.Map()
	var members []valueType
	switch alternatives := slices.Concat(keywords["anyOf"].Array(), keywords["oneOf"].Array()); {
	case keywords["$ref"].Exists():
		return r.read(name, r.resolve(keywords["$ref"].Str))
	case keywords["type"].Exists():
		for _, typeName := range keywords["type"].Array() {
			members = append(members, r.readAs(typeName.Str, name, schema))
		}
	case len(alternatives) > 0:
		for _, alternative := range alternatives {
			members = append(members, r.read(name, alternative))
		}
	case len(keywords["allOf"].Array()) == 1:
		return r.read(name, keywords["allOf"].Array()[0])
	case choices(schema) != nil:
		return r.readAs("string", name, schema)
	}
	return union(members)
}

func (r *schemaReader) readAs(typeName, name string, schema gjson.Result) valueType {
	switch typeName {
	case "string":
		return valueType{kind: stringKind, choices: choices(schema)}
	case "integer":
		low, high := schema.Get("minimum"), schema.Get("maximum")
		if low.Exists() && high.Exists() && low.Num >= -maxExactInteger && high.Num <= maxExactInteger {
			return valueType{kind: smallIntegerKind}
		}
		return valueType{kind: integerKind}
	case "array":
		if schema.Get("prefixItems").Exists() {
			return valueType{kind: listKind, members: []valueType{{}}}
		}
		return valueType{kind: listKind, members: []valueType{r.read(name+" item", schema.Get("items"))}}
	case "object":
		return r.readObject(name, schema)
	}
	return valueType{kind: scalars[typeName]}
}

func (r *schemaReader) readObject(name string, schema gjson.Result) valueType {
	properties, others := schema.Get("properties"), schema.Get("additionalProperties")
	switch hasFields := len(properties.Map()) > 0; {
	case schema.Get("patternProperties").Exists(), hasFields && (others.IsObject() || others.Bool()):
		return valueType{kind: mapKind, members: []valueType{{}}}
	case !hasFields:
		return valueType{kind: mapKind, members: []valueType{r.read(name+" value", others)}}
	}
	if known := r.seen[schema.Raw]; known != nil {
		return valueType{kind: recordKind, record: known}
	}
	found := &record{name: r.names.take(name)}
	r.seen[schema.Raw] = found
	r.records = append(r.records, found)
	required, listed := map[string]bool{}, map[string]bool{}
	for _, key := range schema.Get("required").Array() {
		required[key.Str] = true
	}
	for key, property := range properties.ForEach {
		if !listed[key.Str] {
			listed[key.Str] = true
			found.fields = append(found.fields, field{key.Str, property.Get("description").Str, r.read(found.name+" "+key.Str, property), required[key.Str]})
		}
	}
	return valueType{kind: recordKind, record: found}
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a JSON Pointer within the schema. Any other reference gives nothing.
func (r *schemaReader) resolve(reference string) gjson.Result {
	pointer, err := url.PathUnescape(reference)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return gjson.Result{}
	}
	target := r.root
	for _, step := range steps[1:] {
		target = target.Get(gjson.Escape(unescapePointer.Replace(step)))
	}
	return target
}

// choices returns the values of an enum or a const, if all of them are strings.
func choices(schema gjson.Result) (texts []string) {
	values := schema.Get("enum").Array()
	if only := schema.Get("const"); only.Exists() {
		values = []gjson.Result{only}
	}
	for _, value := range values {
		if value.Type != gjson.String {
			return nil
		}
		texts = append(texts, value.Str)
	}
	return texts
}

func union(members []valueType) valueType {
	if len(members) == 0 || slices.ContainsFunc(members, func(t valueType) bool { return t.kind == anyKind }) {
		return valueType{}
	}
	if len(members) == 1 {
		return members[0]
	}
	return valueType{kind: unionKind, members: members}
}
