package typegen

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean)) }

// hostile tries to end each kind of comment and string, and to begin directives.
const hostile = "type: ignore */ boom( \"\"\" ''' ` \\\n boom(\r boom(\u2028 boom(\x00\ufeff @ts-expect-error\n//go:embed boom\n\\"

func jsonPort(name string, required bool, schema string) mesh.Port {
	return mesh.Port{Name: name, Type: mesh.TypeJSON, Unary: true, Required: required, JSONSchema: json.RawMessage(schema)}
}

func schemas() []*mesh.Schema {
	quoted := tsString(hostile)
	text := mesh.Port{Name: "text", Type: mesh.TypeText, Description: hostile}
	all := []*mesh.Schema{
		{
			Name: "chat", Description: "Answers.", Idempotent: true,
			Inputs: []mesh.Port{
				jsonPort("messages", true, `{"type": "array", "items": {"$ref": "#/$defs/message"}, "$defs": {"message": {"type": "object",
					"required": ["role", "content"], "properties": {"role": {"enum": ["user", "system"]}, "content": {"type": "string"},
					"reply_to": {"anyOf": [{"$ref": "#/$defs/message"}, {"type": "null"}]}}}}}`),
				jsonPort("max-tokens", false, `{"type": "integer"}`),
				{Name: "audio", Type: "audio/wav"},
				{Name: "secret", Type: mesh.TypeText, Unary: true, Autofilled: true},
			},
			Outputs: []mesh.Port{text, jsonPort("tokens", true, `{"type": "integer"}`), jsonPort("cost", true, `{"type": "number"}`)},
		},
		{
			Name: "9-odd", Description: hostile,
			Inputs: []mesh.Port{
				text, jsonPort("class", false, `{"type": "object", "properties": {`+quoted+`: {"const": `+quoted+`, "description": `+quoted+`}, "": true}}`),
				jsonPort("a_b", false, `{"$ref": "#"}`), jsonPort("a-b", false, `{"type": ["string", "null", "boolean"]}`),
				jsonPort("-", false, `{"type": "object", "required": ["self", "-"], "properties": {"self": {"$ref": "#"}, "-": {"type": "null"}}}`),
				jsonPort("word", false, `{"type": "string"}`), jsonPort("map", false, `{"type": "object", "additionalProperties": {"type": "number"}}`),
			},
			Outputs: []mesh.Port{text, {Name: "any", Type: mesh.TypeAny}, {Name: "packed", Type: mesh.TypeMsgpack, Unary: true}},
		},
	}
	// Their identifiers would clash with each other's, or with those of the languages.
	for _, name := range []string{"Chat", "uint8_in", "uint8", "-", "_"} {
		all = append(all, &mesh.Schema{Name: name, Inputs: []mesh.Port{jsonPort("array", false, `{"type": "object", "properties": {"n": {}}}`)}})
	}
	return all
}

// project returns a folder with the generated file, and a copy of the calls in testdata.
func project(t *testing.T, files map[string]string, calls string) string {
	if testing.Short() {
		t.Skip("it runs compilers")
	}
	t.Parallel()
	text, err := os.ReadFile(filepath.Join("testdata", calls))
	check.OK(t, err)
	files[calls] = string(text)
	folder := t.TempDir()
	for name, text := range files {
		check.OK(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
	}
	return folder
}

var blamed = regexp.MustCompile(`(?m)^\S*?(\w+\.(?:ts|py|go))[:(](\d+)\S* (note)?`)

// refusesWrongLines checks that a compiler blames the lines of calls that end in "wrong", and no line else.
func refusesWrongLines(t *testing.T, compiler *process.Process, calls string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", calls))
	check.OK(t, err)
	var want, got []string
	for i, line := range strings.Split(string(text), "\n") {
		if strings.HasSuffix(line, " wrong") {
			want = append(want, calls+":"+strconv.Itoa(i+1))
		}
	}
	check.True(t, compiler.Run() != nil, "the wrong calls compile")
	printed := compiler.Out.String() + compiler.Err.String()
	for _, match := range blamed.FindAllStringSubmatch(printed, -1) {
		if match[3] == "" {
			got = append(got, match[1]+":"+match[2])
		}
	}
	check.True(t, slices.Equal(slices.Compact(got), want), "it should blame %v, and printed:\n%s", want, printed)
}

func TestTSCChecksCalls(t *testing.T) {
	folder := project(t, map[string]string{"actions.ts": TypeScript(schemas()), "package.json": `{"type": "module"}`}, "calls.ts")
	check.OK(t, os.Mkdir(filepath.Join(folder, "node_modules"), 0o755))
	check.OK(t, os.Symlink(process.TypeScript(t), filepath.Join(folder, "node_modules", "actionmesh")))
	tsc := process.NodeTool(t, "tsc", "--strict", "--noEmit", "--module", "nodenext", "calls.ts")
	tsc.Dir = folder
	refusesWrongLines(t, tsc, "calls.ts")
}

func TestMypyChecksCalls(t *testing.T) {
	folder := project(t, map[string]string{"actions.py": Python(schemas())}, "calls.py")
	refusesWrongLines(t, process.Python(t, []string{"mypy"}, "-m", "mypy", "--strict", filepath.Join(folder, "calls.py")), "calls.py")

	load := process.Python(t, nil, filepath.Join(folder, "actions.py"))
	check.True(t, load.Run() == nil, "the module does not load: %s", load.Err)
}

func TestGoChecksCalls(t *testing.T) {
	// Define panics on a contract that cannot work.
	const printsSchemas = `package main
import "fmt"
func main() {
	for _, p := range append(Chat.Schema().Inputs, X9Odd.Schema().Outputs...) { fmt.Println(p.Name, p.Type, p.Unary, p.Required) }
}`
	folder := project(t, map[string]string{"actions.go": Go("main", schemas()), "main.go": printsSchemas}, "calls.go")
	goCommand := func(args ...string) *process.Process {
		return process.Other(t, "go", append(args, filepath.Join(folder, "actions.go"), filepath.Join(folder, "main.go"))...)
	}
	run := goCommand("run")
	check.True(t, run.Run() == nil, "%s", run.Err)
	check.Equal(t, run.Out.String(), "messages application/json true true\nmax-tokens application/json true false\naudio audio/wav false false\n"+
		"text text/plain false false\nany */* false false\npacked application/x-msgpack true false\n")

	refusesWrongLines(t, goCommand("build", "-gcflags=-e", "-o", os.DevNull, filepath.Join(folder, "calls.go")), "calls.go")
}

func TestReferencesCannotBlowTheSourceUp(t *testing.T) {
	definitions := `"d20": {"type": "string"}`
	for i := range 20 {
		next := fmt.Sprintf(`{"$ref": "#/$defs/d%d"}`, i+1)
		definitions += fmt.Sprintf(`, "d%d": {"type": "array", "items": {"anyOf": [%s]}}`, i, strings.Repeat(next+",", 9)+next)
	}
	bomb := &mesh.Schema{Name: "bomb", Inputs: []mesh.Port{jsonPort("in", true, `{"$ref": "#/$defs/d0", "$defs": {`+definitions+`}}`)}}
	source := TypeScript([]*mesh.Schema{bomb})
	check.True(t, len(source) < 100_000, "it has %d bytes", len(source))
}
