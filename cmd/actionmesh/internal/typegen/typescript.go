package typegen

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

var tsScalars = map[kind]string{
	anyKind: "unknown", nullKind: "null", boolKind: "boolean", smallIntegerKind: "number", integerKind: "number | bigint",
	numberKind: "number", stringKind: "string", bytesKind: "Uint8Array",
}

// In a comment, these would end it or begin a directive.
var tsCommentText = strings.NewReplacer("*/", `*\/`, "@", `\@`)

// TypeScript returns a module with the type Actions, which the SDK's connect takes.
func TypeScript(schemas []*mesh.Schema) string {
	m := newModel(schemas, names{"Actions": 1, "Array": 1, "Record": 1, "Uint8Array": 1})
	var b strings.Builder
	fmt.Fprintf(&b, "// %s\n\nexport type Actions = {\n", notice)
	for _, a := range m.actions {
		fmt.Fprintf(&b, "%s  %s: {\n", tsComment("  ", a.Description), tsString(a.Name))
		fmt.Fprintf(&b, "    inputs: %s;\n", tsPorts(unaries(a.inputs), false))
		fmt.Fprintf(&b, "    inputStreams: %s;\n", tsPorts(streams(a.inputs), false))
		fmt.Fprintf(&b, "    outputs: %s;\n", tsPorts(unaries(a.outputs), false))
		fmt.Fprintf(&b, "    outputStreams: %s;\n  };\n", tsPorts(streams(a.outputs), true))
	}
	b.WriteString("};\n")
	for _, r := range m.records {
		fmt.Fprintf(&b, "\nexport type %s = %s;\n", r.name, tsObject("", r.fields))
	}
	return b.String()
}

func tsPorts(ports []port, alwaysThere bool) string {
	var fields []field
	for _, p := range ports {
		p.required = p.required || alwaysThere
		fields = append(fields, p.field)
	}
	return tsObject("    ", fields)
}

func tsObject(indent string, fields []field) string {
	if len(fields) == 0 {
		return "Record<never, never>"
	}
	lines := each(fields, func(f field) string {
		mark := "?"
		if f.required {
			mark = ""
		}
		return fmt.Sprintf("%s%s  %s%s: %s;\n", tsComment(indent+"  ", f.description), indent, tsString(f.name), mark, tsType(f.value))
	})
	return "{\n" + strings.Join(lines, "") + indent + "}"
}

func tsType(t valueType) string {
	switch {
	case t.choices != nil:
		return strings.Join(each(t.choices, tsString), " | ")
	case t.kind == listKind:
		return "Array<" + tsType(t.members[0]) + ">"
	case t.kind == mapKind:
		return "{ [key: string]: " + tsType(t.members[0]) + " }"
	case t.kind == recordKind:
		return t.record.name
	case t.kind == unionKind:
		return strings.Join(each(t.members, tsType), " | ")
	}
	return tsScalars[t.kind]
}

func tsString(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}

func tsComment(indent, text string) string {
	if text = oneLine(text); text == "" {
		return ""
	}
	return indent + "/** " + tsCommentText.Replace(text) + " */\n"
}
