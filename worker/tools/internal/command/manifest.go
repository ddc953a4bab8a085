// Package command serves a program as an action, by a YAML manifest.
package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
	"github.com/actionmesh/actionmesh/worker/tools/internal/toolfile"
)

// A manifest describes a command.
type manifest struct {
	Name, Description string
	Command           []string
	Inputs            map[string]input
	Env               map[string]string
	Stdin, Stdout     *stream
	Timeout           time.Duration
	Idempotent        bool
	ExitCodes         map[int]string `yaml:"exit_codes"`
	Headers           map[string]header

	Slots          *int
	Version, Title string
	Tags           []string
	ReadOnly       bool `yaml:"read_only"`
	Destructive    *bool
	OpenWorld      *bool `yaml:"open_world"`

	dir, program string
}

// An input is a unary port that becomes part of an argument or a variable.
type input struct {
	Type, Description string
	Default           *string
	Optional          bool
}

// A header of the call becomes part of an argument or a variable, as an input does.
type header struct {
	Description string
	Default     *string
	Required    bool
}

// A stream is the port on standard input or output.
type stream struct {
	Port, Type, Description string
	Unary                   bool
}

// UnmarshalYAML also takes the bare name of a port.
func (s *stream) UnmarshalYAML(decode func(any) error) error {
	if decode(&s.Port) == nil {
		return nil
	}
	type stdio stream
	return decode((*stdio)(s))
}

var (
	placeholder = regexp.MustCompile(`\{\{\s*([\w-]+)\s*\}\}`)
	mediaTypes  = map[string]string{"": mesh.TypeBytes, "bytes": mesh.TypeBytes, "text": mesh.TypeText, "json": mesh.TypeJSON}
)

// Load returns the action that the manifest at path describes.
func Load(path string, source []byte) (mesh.Binding, error) {
	m := &manifest{Name: toolfile.Name(path), dir: filepath.Dir(path)}
	if err := toolfile.Decode(source, m); err != nil {
		return mesh.Binding{}, fmt.Errorf("%s: %s", path, explain(err))
	}
	err := cmp.Or(m.checkHeaders(), toolfile.CheckSlots(m.Slots), m.findProgram(), m.checkTemplates(), m.checkScripts(), m.checkOptions(), m.checkInputs(), m.checkStreams(), m.checkExitCodes())
	if err != nil {
		return mesh.Binding{}, fmt.Errorf("%s: %w", path, err)
	}
	return mesh.Bind(m.schema(), m.serve, toolfile.SlotOptions(m.Slots)...), nil
}

func explain(err error) string {
	text := err.Error()
	if strings.Contains(text, "into []string") || strings.Contains(text, "!!map into string") {
		text += `; a command is a list, with placeholders in quotes: [grep, -e, "{{pattern}}"]`
	}
	return text
}

func (m *manifest) findProgram() (err error) {
	if len(m.Command) == 0 {
		return errors.New("the manifest needs a command, such as [gzip, -c]")
	}
	if placeholder.MatchString(m.Command[0]) {
		return errors.New("the program cannot come from an input")
	}
	m.program, err = toolfile.Program(m.dir, m.Command[0])
	return err
}

func (m *manifest) checkHeaders() error {
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if _, taken := m.Inputs[name]; taken {
			return fmt.Errorf("%q is both an input and a header", name)
		}
	}
	return nil
}

// mayBeAbsent reports whether a call can have no value for a placeholder.
func (m *manifest) mayBeAbsent(name string) bool {
	if h, isHeader := m.Headers[name]; isHeader {
		return !h.Required && h.Default == nil
	}
	return m.Inputs[name].Optional && m.Inputs[name].Default == nil
}

func (m *manifest) checkTemplates() error {
	unused := slices.Sorted(maps.Keys(m.Inputs))
	names := slices.AppendSeq(slices.Clone(unused), maps.Keys(m.Headers))
	for _, template := range slices.AppendSeq(slices.Clone(m.Command), maps.Values(m.Env)) {
		for _, match := range placeholder.FindAllStringSubmatch(template, -1) {
			if !slices.Contains(names, match[1]) {
				return fmt.Errorf("%s is not among the inputs or the headers%s", match[0], suggest.Nearest(match[1], names))
			}
			unused = slices.DeleteFunc(unused, func(name string) bool { return name == match[1] })
		}
	}
	if len(unused) > 0 {
		return fmt.Errorf("the input %q is in no argument or variable; write {{%[1]s}} where it goes", unused[0])
	}
	return nil
}

func (m *manifest) checkInputs() error {
	for name, in := range m.Inputs {
		if !slices.Contains([]string{"", "string", "integer", "number", "boolean"}, in.Type) {
			return fmt.Errorf("the input %q has the type %q, not string, integer, number or boolean", name, in.Type)
		}
	}
	return nil
}

func (m *manifest) checkStreams() error {
	for _, s := range []*stream{m.Stdin, m.Stdout} {
		if s == nil || mediaTypes[s.Type] != "" {
			continue
		}
		if base, _, err := mime.ParseMediaType(s.Type); err != nil || !strings.Contains(base, "/") {
			return fmt.Errorf("a stream has the type %q, not bytes, text, json or a media type such as image/png", s.Type)
		}
	}
	return nil
}

func (m *manifest) checkExitCodes() error {
	for exit, name := range m.ExitCodes {
		if _, ok := child.CodeNamed(name); !ok {
			return fmt.Errorf("exit code %d: %q is not a status such as OK or NOT_FOUND", exit, name)
		}
	}
	return nil
}

func (m *manifest) schema() *mesh.Schema {
	schema := &mesh.Schema{
		Name: m.Name, Description: m.Description, Timeout: m.Timeout, Idempotent: m.Idempotent,
		Version: m.Version, Title: m.Title, Tags: m.Tags, ReadOnly: m.ReadOnly, Destructive: m.Destructive, OpenWorld: m.OpenWorld,
	}
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		h := m.Headers[name]
		schema.Headers = append(schema.Headers, mesh.Header{Name: strings.ToLower(name), Description: h.Description, Default: h.Default, Required: h.Required})
	}
	for _, name := range slices.Sorted(maps.Keys(m.Inputs)) {
		schema.Inputs = append(schema.Inputs, m.Inputs[name].port(name))
	}
	if m.Stdin != nil {
		schema.Inputs = append(schema.Inputs, m.Stdin.port("stdin"))
	}
	m.Stdout = cmp.Or(m.Stdout, &stream{})
	schema.Outputs = []mesh.Port{m.Stdout.port("stdout")}
	schema.Outputs[0].Lines = m.Stdout.byLine()
	return schema
}

func (in input) port(name string) mesh.Port {
	port := mesh.Port{Name: name, Type: mesh.TypeText, Description: in.Description, Unary: true, Required: in.Default == nil && !in.Optional}
	if in.Type != "" && in.Type != "string" {
		port.Type, port.JSONSchema = mesh.TypeJSON, json.RawMessage(`{"type":"`+in.Type+`"}`)
	}
	return port
}

// port fills in the stream's defaults, and describes it.
func (s *stream) port(name string) mesh.Port {
	s.Port, s.Type = cmp.Or(s.Port, name), cmp.Or(mediaTypes[s.Type], s.Type)
	return mesh.Port{Name: s.Port, Type: s.Type, Description: s.Description, Unary: s.Unary}
}
