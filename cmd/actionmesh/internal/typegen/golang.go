package typegen

import (
	"cmp"
	"fmt"
	"go/format"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

var goScalars = map[kind]string{
	boolKind: "bool", smallIntegerKind: "int64", integerKind: "int64", numberKind: "float64", stringKind: "string", bytesKind: "[]byte",
}

// goTagName matches the names of fields that a tag of package json can hold.
var goTagName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)

// Go returns a file of the named package, with a contract for each action.
func Go(pkg string, schemas []*mesh.Schema) string {
	scope := names{}
	contracts := each(schemas, func(schema *mesh.Schema) string { return scope.take(schema.Name) })
	m := newModel(schemas, scope)
	var b strings.Builder
	fmt.Fprintf(&b, "// %s\n\npackage %s\n\nimport \"github.com/actionmesh/actionmesh/mesh\"\n", notice, pkg)
	for i, a := range m.actions {
		name, in, out := contracts[i], scope.take(a.Name+" in"), scope.take(a.Name+" out")
		options := ""
		if a.Idempotent {
			options = ", mesh.Idempotent()"
		}
		fmt.Fprintf(&b, "\n%svar %s = mesh.Define[%s, %s](%q%s)\n", goComment(name, a.Description), name, in, out, a.Name, options)
		inFields, outFields := names{}, names{}
		inputs := each(a.inputs, func(p port) string { return goPort(inFields, p, "Reader") })
		writers := each(streams(a.outputs), func(p port) string { return goPort(inFields, p, "Writer") })
		b.WriteString(goStruct(in, append(inputs, writers...)))
		b.WriteString(goStruct(out, each(unaries(a.outputs), func(p port) string { return goPort(outFields, p, "") })))
	}
	for _, r := range m.records {
		b.WriteString(goRecord(r))
	}
	formatted, _ := format.Source([]byte(b.String())) // if it fails, the compiler says why
	return cmp.Or(string(formatted), b.String())
}

func goStruct(name string, fields []string) string {
	return fmt.Sprintf("\ntype %s struct {\n%s}\n", name, strings.Join(fields, ""))
}

func goRecord(r *record) string {
	if slices.ContainsFunc(r.fields, func(f field) bool { return !goTagName.MatchString(f.name) }) {
		return fmt.Sprintf("\ntype %s map[string]any\n", r.name)
	}
	taken := names{}
	return goStruct(r.name, each(r.fields, func(f field) string {
		goType := goType(f.value)
		// A struct can hold one of its own type only through a pointer.
		if !f.required || f.value.kind == recordKind && holds(f.value.record, r, map[*record]bool{}) {
			goType = goOptional(goType)
		}
		return goField(taken, f, goType, "")
	}))
}

// holds reports whether every value of outer has one of inner in it, or is one.
func holds(outer, inner *record, visited map[*record]bool) bool {
	if outer == inner || visited[outer] {
		return outer == inner
	}
	visited[outer] = true
	return slices.ContainsFunc(outer.fields, func(f field) bool {
		return f.required && f.value.kind == recordKind && holds(f.value.record, inner, visited)
	})
}

// goPort returns the field for a port. A stream has the given type of package mesh.
func goPort(taken names, p port, streamType string) string {
	goType, implied := goType(p.value), mesh.TypeJSON
	switch {
	case p.mediaType == mesh.TypeAny:
		goType, implied = "mesh.Chunk", mesh.TypeAny
	case p.value.kind == bytesKind:
		implied = mesh.TypeBytes
	case strings.TrimPrefix(goType, "*") == "string":
		implied = mesh.TypeText
	}
	if p.stream {
		goType, p.required = fmt.Sprintf("mesh.%s[%s]", streamType, goType), true
	} else if !p.required {
		goType = goOptional(goType)
	}
	if p.mediaType == implied {
		return goField(taken, p.field, goType, "")
	}
	return goField(taken, p.field, goType, fmt.Sprintf(" mime:%q", p.mediaType))
}

func goField(taken names, f field, goType, moreTags string) string {
	name, key := taken.take(f.name), f.name
	if !f.required {
		key += ",omitzero"
	} else if key == "-" {
		key += ","
	}
	tag := fmt.Sprintf("json:%q%s", key, moreTags)
	if strconv.CanBackquote(tag) {
		tag = "`" + tag + "`"
	} else {
		tag = strconv.Quote(tag)
	}
	return fmt.Sprintf("%s%s %s %s\n", goComment(name, f.description), name, goType, tag)
}

func goType(t valueType) string {
	switch t.kind {
	case listKind:
		return "[]" + goType(t.members[0])
	case mapKind:
		return "map[string]" + goType(t.members[0])
	case recordKind:
		return t.record.name
	case unionKind:
		others := slices.DeleteFunc(slices.Clone(t.members), func(member valueType) bool { return member.kind == nullKind })
		if len(others) == 1 {
			return goOptional(goType(others[0]))
		}
		return "any"
	default:
		return cmp.Or(goScalars[t.kind], "any")
	}
}

// goOptional returns a type whose zero value stands for none.
func goOptional(goType string) string {
	if goType == "any" || goType == "mesh.Chunk" || strings.ContainsAny(goType, "*[") {
		return goType
	}
	return "*" + goType
}

// goComment begins with name, so that text cannot be a directive.
func goComment(name, text string) string {
	if text = oneLine(text); text == "" {
		return ""
	}
	return "// " + name + ": " + text + "\n"
}
