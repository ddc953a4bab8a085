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
	s.taken[field] = true
	if strconv.CanBackquote(tag) {
		tag = "`" + tag + "`"
	} else {
		tag = strconv.Quote(tag)
	}
	fmt.Fprintf(s, "%s %s %s\n", field, goType, tag)
	return field
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// goField returns the type of a port's values, and the tag of its field.
func goField(port mesh.Port, fromFile bool) (goType, tag string) {
	goType, implied := "[]byte", mesh.TypeBytes
	switch portjson.KindOf(port.Type) {
	case portjson.Text:
		goType, implied = "string", mesh.TypeText
	case portjson.Any:
		goType, implied = "mesh.Chunk", mesh.TypeAny
	case portjson.JSON, portjson.Coded:
		goType, implied = cmp.Or(goTypes[gjson.GetBytes(port.JSONSchema, "type").Str], "any"), mesh.TypeJSON
		if goType == "string" {
			implied = mesh.TypeText
		}
	case portjson.Bytes:
	}
	if fromFile {
		goType, implied = "mesh.Chunk", mesh.TypeAny
	}
	tag = fmt.Sprintf("json:%q", port.Name)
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
	if a.file != "" {
		return a.goFile()
	}
	value := a.literals(func(value gjson.Result) string {
		switch a.kind {
		case portjson.Bytes:
			return "[]byte(" + goLiteral(value) + ")"
		case portjson.Any:
			return "mesh.Text(" + goLiteral(value) + ")"
		}
		return goLiteral(value)
	})
	if a.Unary {
		return value
	}
	return fmt.Sprintf("mesh.Values[%s](%s)", goType, value[1:len(value)-1])
}

func (a argument) goFile() string {
	mediaType := a.Type
	if a.isJSON() {
		mediaType = mesh.TypeJSON
	} else if strings.Contains(mediaType, "*") {
		mediaType = mesh.TypeBytes
	}
	if a.Unary {
		return fmt.Sprintf("mesh.Chunk{Type: %q, Data: must(os.ReadFile(%q))}", mediaType, a.file)
	}
	pieces := "slices.Chunk(data, 1<<18)"
	if a.isText() {
		pieces = `bytes.SplitSeq(bytes.TrimSuffix(data, []byte("\n")), []byte("\n"))`
	}
	return fmt.Sprintf("mesh.Values(func() (chunks []mesh.Chunk) {\ndata := must(os.ReadFile(%q))\nfor piece := range %s {\n"+
		"chunks = append(chunks, mesh.Chunk{Type: %q, Data: piece})\n}\nreturn chunks\n}()...)", a.file, pieces, mediaType)
}

const goProgram = `package main

import (
%s"cmp"
"context"
"fmt"
"log"
"os"

"github.com/actionmesh/actionmesh/dispatcher"
"github.com/actionmesh/actionmesh/mesh"
"github.com/actionmesh/actionmesh/transport"
)

type In struct {
%s}

type Out struct {
%s}

func main() {
ctx := context.Background()
conn := must(transport.Connect(ctx, cmp.Or(os.Getenv("NATS_URL"), "nats://127.0.0.1:4222"), transport.Config{}))
defer conn.Close()
d := must(dispatcher.New(conn, dispatcher.Config{}))
action := mesh.Define[In, Out](%q)
in := In{
%s}
fmt.Printf("%%+v\n", must(%s))
}

func must[T any](value T, err error) T {
if err != nil {
log.Fatal(err)
}
return value
}
`

// golang returns a program that calls the action through a contract of its own.
func (s sample) golang() string {
	in, out := &goStruct{taken: map[string]bool{}}, &goStruct{taken: map[string]bool{}}
	imports, values := "", ""
	for _, a := range s.arguments {
		goType, tag := goField(a.Port, a.file != "")
		fieldType := goType
		if !a.Unary {
			fieldType = "mesh.Reader[" + goType + "]"
		}
		values += in.add(a.Name, fieldType, tag) + ": " + a.goValue(goType) + ",\n"
		if a.file != "" && !a.Unary { // formatting drops an import that is repeated
			imports += map[bool]string{true: `"bytes"`, false: `"slices"`}[a.isText()] + "\n"
		}
	}
	for _, header := range s.headers {
		values += fmt.Sprintf("%s: %q,\n", in.add(header[0], "string", fmt.Sprintf("header:%q", header[0])), header[1])
	}
	for _, port := range s.Outputs {
		goType, tag := goField(port, false)
		if port.Unary {
			out.add(port.Name, goType, tag)
			continue
		}
		if field := in.add(port.Name, "mesh.Writer["+goType+"]", tag); !s.durable {
			values += fmt.Sprintf("%s: mesh.Each(func(_ context.Context, value %s) error {\n_, err := fmt.Println(value)\nreturn err\n}),\n", field, goType)
		}
	}
	call := "action.Invoke(ctx, d, in)"
	if s.durable {
		call = "dispatcher.Submit(ctx, d, action, in, dispatcher.SubmitOptions{})"
	}
	source := fmt.Sprintf(goProgram, imports, in, out, s.Name, values, call)
	formatted, _ := format.Source([]byte(source))
	return cmp.Or(string(formatted), source)
}
