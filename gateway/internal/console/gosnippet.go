package console

import (
	"cmp"
	"fmt"
	"go/format"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

var goTypes = map[string]string{"integer": "int", "number": "float64", "boolean": "bool", "string": "string"}

// A goStruct is the fields of a contract's type, as source.
type goStruct struct {
	strings.Builder
	taken map[string]bool
}

// add declares a field for a port or header, and returns its name.
func (s *goStruct) add(name, goType, tag string) (field string) {
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !strings.ContainsRune(alphanumeric, r) }) {
		field += strings.ToUpper(word[:1]) + word[1:]
	}
	if field == "" || field[0] <= '9' {
		field = "X" + field
	}
	for s.taken[field] {
		field += "_"
	}
	if s.taken[field] = true; strconv.CanBackquote(tag) {
		tag = "`" + tag + "`"
	} else {
		tag = strconv.Quote(tag)
	}
	fmt.Fprintf(s, "%s %s %s\n", field, goType, tag)
	return field
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// goField returns the type of a port's values, and the tag of its field.
func goField(port mesh.Port) (goType, tag string) {
	goType, implied := "[]byte", mesh.TypeBytes
	switch portjson.KindOf(port.Type) {
	case portjson.Text:
		goType, implied = "string", mesh.TypeText
	case portjson.Any:
		goType, implied = "mesh.Chunk", mesh.TypeAny
	case portjson.JSON, portjson.Coded:
		if goType, implied = cmp.Or(goTypes[typeOf(gjson.ParseBytes(port.JSONSchema))], "any"), mesh.TypeJSON; goType == "string" {
			implied = mesh.TypeText
		}
	case portjson.Bytes:
	}
	if tag = fmt.Sprintf("json:%q", port.Name); port.Unary && !port.Required {
		tag = fmt.Sprintf("json:%q", port.Name+",omitzero")
	}
	if port.Type != implied {
		tag += fmt.Sprintf(" mime:%q", port.Type)
	}
	return goType, tag
}

// goLiteral writes a JSON value as a Go expression.
func goLiteral(value gjson.Result) string {
	var items []string
	switch {
	case value.IsObject():
		value.ForEach(func(name, member gjson.Result) bool {
			items = append(items, strconv.Quote(name.Str)+": "+goLiteral(member))
			return true
		})
		return "map[string]any{" + strings.Join(items, ", ") + "}"
	case value.IsArray():
		for _, item := range value.Array() {
			items = append(items, goLiteral(item))
		}
		return "[]any{" + strings.Join(items, ", ") + "}"
	case value.Type == gjson.String:
		return strconv.Quote(value.Str)
	case value.Type == gjson.Null:
		return "nil"
	}
	return value.Raw
}

func (a argument) goValue(goType string) string {
	value := goLiteral(gjson.Parse(a.value))
	switch a.kind {
	case portjson.Bytes:
		value = `[]byte("hello")`
	case portjson.Any:
		value = fmt.Sprintf("mesh.Text(%q)", a.typed())
	}
	if a.Unary {
		return value
	}
	return fmt.Sprintf("mesh.Values[%s](%s)", goType, value)
}

// goSnippet returns statements that call an action through a contract of their own.
func goSnippet(schema *mesh.Schema) string {
	in, out, values := &goStruct{taken: map[string]bool{}}, &goStruct{taken: map[string]bool{}}, ""
	given := map[string]argument{}
	for _, a := range argumentsOf(schema) {
		given[a.Name] = a
	}
	for _, port := range schema.Inputs {
		goType, tag := goField(port)
		fieldType := goType
		if !port.Unary {
			fieldType = "mesh.Reader[" + goType + "]"
		}
		if field := in.add(port.Name, fieldType, tag); given[port.Name].Name != "" {
			values += field + ": " + given[port.Name].goValue(goType) + ",\n"
		}
	}
	for _, header := range requiredHeaders(schema) {
		values += in.add(header.Name, "string", fmt.Sprintf("header:%q", header.Name)) + `: "VALUE",` + "\n"
	}
	for _, port := range schema.Outputs {
		if goType, tag := goField(port); port.Unary {
			out.add(port.Name, goType, tag)
		} else {
			values += fmt.Sprintf("%s: mesh.Each(func(_ context.Context, value %s) error {\n_, err := fmt.Println(value)\nreturn err\n}),\n",
				in.add(port.Name, "mesh.Writer["+goType+"]", tag), goType)
		}
	}
	source := fmt.Sprintf("type In struct {\n%s}\ntype Out struct {%s}\n// d is a *dispatcher.Dispatcher.\nout, err := mesh.Define[In, Out](%q).Invoke(ctx, d, In{\n%s})",
		in, strings.TrimSuffix("\n"+out.String(), "\n"), schema.Name, values)
	formatted, _ := format.Source([]byte(source))
	return cmp.Or(string(formatted), source)
}
