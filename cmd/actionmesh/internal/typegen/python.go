package typegen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

const pyHead = `# ` + notice + `
"""Types for the actions of a mesh. Call them through typed(mesh)."""

import collections.abc as abc
import typing as t

import actionmesh as am
import typing_extensions as te
`

const pyTail = `

def typed(caller: "am.Mesh | am.Context[t.Any]") -> Actions:
    """Returns caller itself, with the types of the actions."""
    return t.cast(Actions, caller)
`

var pyScalars = map[kind]string{
	anyKind: "t.Any", nullKind: "None", boolKind: "bool", smallIntegerKind: "int", integerKind: "int",
	numberKind: "float", stringKind: "str", bytesKind: "bytes",
}

// A pyOverload is one signature of a method of Actions.
type pyOverload struct{ parameters, result, description string }

// Python returns a module whose function typed gives a mesh the methods call,
// stream and submit with an overload for each action.
func Python(schemas []*mesh.Schema) string {
	m := newModel(schemas, names{"Actions": 1, "None": 1, "True": 1, "False": 1})
	var b strings.Builder
	b.WriteString(pyHead)
	for _, r := range m.records {
		b.WriteString(pyTypedDict(r.name, each(r.fields, func(f field) string { return pyField(f, pyType(f.value)) })))
	}
	var calls, reads, submits []pyOverload
	for _, a := range m.actions {
		inputs, outputs := m.names.take(a.Name+" inputs"), m.names.take(a.Name+" outputs")
		b.WriteString(pyTypedDict(inputs, each(a.inputs, pyInput)))
		b.WriteString(pyTypedDict(outputs, each(a.outputs, pyOutput)))
		head := fmt.Sprintf("action: t.Literal[%s], inputs: %s", strconv.Quote(a.Name), inputs)
		if !slices.ContainsFunc(a.inputs, func(p port) bool { return p.required }) {
			head += " = ..."
		}
		calls = append(calls, pyOverload{head, outputs, a.Description})
		submits = append(submits, pyOverload{head + ", *, key: str | None = None, attempts: int | None = None", "str", a.Description})
		for _, p := range streams(a.outputs) {
			choice := fmt.Sprintf(", *, port: t.Literal[%s]", strconv.Quote(p.name))
			if len(streams(a.outputs)) == 1 {
				choice += " = ..."
			}
			reads = append(reads, pyOverload{head + choice, "abc.AsyncGenerator[" + pyType(p.value) + ", None]", a.Description})
		}
	}
	b.WriteString("\n\nclass Actions(t.Protocol):\n    \"\"\"The ways of calling, for each action.\"\"\"\n")
	b.WriteString(pyMethod("async def call", calls) + pyMethod("def stream", reads) + pyMethod("async def submit", submits) + pyTail)
	return b.String()
}

func pyMethod(head string, overloads []pyOverload) string {
	if len(overloads) > 1 {
		head = "@t.overload\n    " + head
	}
	return strings.Join(each(overloads, func(o pyOverload) string {
		return fmt.Sprintf("\n    %s(self, %s, **options: te.Unpack[am.CallOptions]) -> %s:\n        %s\n        ...\n", head, o.parameters, o.result, strconv.Quote(o.description))
	}), "")
}

// pyTypedDict uses the form in which a key need not be an identifier.
func pyTypedDict(name string, fields []string) string {
	return fmt.Sprintf("\n%s = te.TypedDict(%q, {\n%s})\n", name, name, strings.Join(fields, ""))
}

func pyInput(p port) string {
	if p.stream {
		return pyField(p.field, fmt.Sprintf("abc.Iterable[%[1]s] | abc.AsyncIterable[%[1]s]", pyType(p.value)))
	}
	return pyField(p.field, pyType(p.value))
}

func pyOutput(p port) string {
	if p.stream {
		p.required = true
		return pyField(p.field, "list["+pyType(p.value)+"]")
	}
	return pyField(p.field, pyType(p.value))
}

func pyField(f field, annotation string) string {
	if !f.required {
		annotation = "te.NotRequired[" + annotation + "]"
	}
	line := fmt.Sprintf("    %s: %s,", strconv.Quote(f.name), annotation)
	if f.description != "" {
		line += "  # " + strconv.Quote(f.description) // the quote keeps it from being a directive
	}
	return line + "\n"
}

func pyType(t valueType) string {
	switch {
	case t.choices != nil:
		return "t.Literal[" + strings.Join(each(t.choices, strconv.Quote), ", ") + "]"
	case t.kind == listKind:
		return "list[" + pyType(t.members[0]) + "]"
	case t.kind == mapKind:
		return "dict[str, " + pyType(t.members[0]) + "]"
	case t.kind == recordKind:
		return strconv.Quote(t.record.name) // it may be defined further down
	case t.kind == unionKind:
		return "t.Union[" + strings.Join(each(t.members, pyType), ", ") + "]"
	}
	return pyScalars[t.kind]
}
