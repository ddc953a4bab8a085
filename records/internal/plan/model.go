package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/prompt"
	"github.com/actionmesh/actionmesh/records/internal/scope"
)

// A Model is what a model step asks of a chat action, and accepts from it.
type Model struct {
	template *prompt.Template
	// scope and variables are what the template sees, of a record and besides.
	scope     *scope.Scope
	variables object.Object
	// Options are those of the request, such as its temperature.
	Options object.Object
	// OutputField holds an answer that is plain text. It is empty for an answer in JSON.
	OutputField string
	// OnMismatch is Warn, Reprompt or Reject.
	OnMismatch string
	// Validation, if set, names the tool that judges each row, and ValidationAt is its place.
	Validation, ValidationAt string
	// Attempts is how many answers a record may take.
	Attempts int
	// Raise says that running out of them fails the whole action.
	Raise bool
}

// What a model step does with an answer that does not fit its schema, besides Warn.
const (
	Reprompt = "reprompt"
	Reject   = "reject"
)

// Prompt returns the prompt for a record's namespaces.
func (m *Model) Prompt(content object.Object) (string, error) {
	seen, err := m.scope.Nested(content)
	if err != nil {
		return "", err
	}
	return m.template.Render(slices.Concat(m.variables, seen))
}

func (l *loader) model(d *draft, keys mapping) bool {
	if keys["prompt"] == nil {
		l.failf(d.node, "%s needs a prompt for a model, or an impl: the name of a tool", d.Name)
		return false
	}
	if l.choice(keys, "granularity", "record", "file") == "file" {
		l.failf(keys["granularity"], "%s asks a model, which takes one record at a time; give it granularity: record", d.Name)
	}
	d.Impl, d.ImplAt = cmp.Or(l.text(keys["model_name"]), l.project.Defaults.ModelName), l.placeOf(cmp.Or(keys["model_name"], d.node))
	workflow := object.Object{{Name: "name", Value: object.Quote(l.Name)}}
	m := &Model{variables: d.variables.With("workflow", workflow.String()), template: l.template(keys["prompt"])}
	for _, option := range []string{"temperature", "max_tokens", "top_p", "stop"} {
		if keys[option] != nil {
			m.Options = m.Options.With(option, toJSON(keys[option]))
		}
	}
	if !l.flag(keys["json_mode"], true) {
		m.OutputField = cmp.Or(l.text(keys["output_field"]), "raw_response")
	}
	m.OnMismatch = l.choice(keys, "on_schema_mismatch", Warn, Reprompt, Reject)
	if keys["on_schema_mismatch"] == nil && l.flag(keys["strict_schema"], false) {
		m.OnMismatch = Reject
	}
	l.reprompt(m, keys["reprompt"])
	d.Model = m
	return true
}

func (l *loader) reprompt(m *Model, node *yaml.Node) {
	if node != nil && node.ShortTag() == "!!bool" && !l.flag(node, false) {
		node = nil
	}
	keys := l.mapping(node, "reprompt")
	l.refuseUnknown(keys, "validation", "max_attempts", "on_exhausted")
	usual := 2
	if node == nil && m.OnMismatch != Reprompt {
		usual = 1
	}
	m.Attempts, m.Raise = l.attempts(keys, usual)
	if validation := keys["validation"]; validation != nil {
		m.Validation, m.ValidationAt = l.text(validation), l.placeOf(validation)
	}
}

var (
	// storedPrompt matches $file.Name, which stands for a block in file.md.
	storedPrompt = regexp.MustCompile(`^\$([\w-]+)\.([\w.]+)$`)
	promptStart  = regexp.MustCompile(`\{prompt\s+([\w.]+)\s*\}`)
)

func (l *loader) template(node *yaml.Node) *prompt.Template {
	source := strings.TrimSpace(l.text(node))
	if stored := storedPrompt.FindStringSubmatch(source); stored != nil {
		var err error
		if source, err = l.readPrompt(stored[1]+".md", stored[2]); err != nil {
			l.failf(node, "%v", err)
			return nil
		}
	}
	template, err := prompt.Parse(source)
	if err != nil {
		l.failf(node, "the prompt: %v", err)
	}
	return template
}

// readPrompt looks beside the workflow, and then in the folders of prompts.
func (l *loader) readPrompt(file, name string) (string, error) {
	store := filepath.Join(cmp.Or(l.project.Root, l.Home), "prompt_store")
	for _, folder := range append([]string{filepath.Dir(l.Path)}, foldersBelow(filepath.Join(l.Home, "prompt_store"), store)...) {
		path := filepath.Join(folder, file)
		text, err := readText(path)
		if err == nil {
			return findPrompt(path, string(text), name)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return "", fmt.Errorf("no file %s lies beside the workflow or below %s", file, store)
}

// findPrompt returns the text between {prompt name} and {end_prompt}.
func findPrompt(path, text, name string) (string, error) {
	var names []string
	for _, start := range promptStart.FindAllStringSubmatch(text, -1) {
		names = append(names, start[1])
	}
	i := slices.Index(names, name)
	if i < 0 {
		return "", fmt.Errorf("%s has no {prompt %s}%s", path, name, suggest.Nearest(name, names))
	}
	if slices.Contains(names[i+1:], name) {
		return "", fmt.Errorf("%s has {prompt %s} twice", path, name)
	}
	body, _, closed := strings.Cut(promptStart.Split(text, -1)[i+1], "{end_prompt}")
	if !closed {
		return "", fmt.Errorf("%s has no {end_prompt} after {prompt %s}", path, name)
	}
	return strings.TrimSpace(body), nil
}
