// Package plan reads a workflow's YAML, and checks all of it.
package plan

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/records/internal/input"
	"github.com/actionmesh/actionmesh/records/internal/project"
)

// The namespaces that no action makes.
const (
	Source = "source"
	Seed   = "seed"
)

// A Workflow is steps, each after those that it depends on.
type Workflow struct {
	Name, Path string
	// Home is the workflow's own folder, which holds seed_data and agent_io.
	Home  string
	Steps []*Step
	// Chunking says how a text of the input is cut into records.
	Chunking input.Chunking
}

// A loader gathers every problem of one file.
type loader struct {
	*Workflow
	project  project.Project
	problems []problem
	drafts   []*draft
	// chunkedBy is the step whose chunk_config has been read.
	chunkedBy string
}

type problem struct {
	line, column int
	message      string
}

// Load reads the workflow at path. Its error has a line for each problem.
func Load(path string) (*Workflow, error) {
	root, err := readYAML(path)
	if err != nil {
		return nil, err
	}
	l := &loader{Workflow: &Workflow{Path: path}}
	if l.Home, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if l.project, err = project.Find(l.Home); err != nil {
		return nil, err
	}
	if filepath.Base(l.Home) == "agent_config" {
		l.Home = filepath.Dir(l.Home)
	}
	l.workflow(root)
	return l.Workflow, l.err()
}

func (l *loader) failf(at *yaml.Node, format string, args ...any) {
	l.problems = append(l.problems, problem{at.Line, at.Column, fmt.Sprintf(format, args...)})
}

func (l *loader) err() error {
	slices.SortStableFunc(l.problems, func(a, b problem) int { return cmp.Or(a.line-b.line, a.column-b.column) })
	var all []error
	for _, p := range slices.Compact(l.problems) {
		all = append(all, fmt.Errorf("%s:%d:%d: %s", l.Path, p.line, p.column, p.message))
	}
	return errors.Join(all...)
}

// readText returns a file of the workflow in UTF-8, with LF at the end of each line.
func readText(path string) ([]byte, error) {
	source, err := textfile.Read(path)
	for i, line := range bytes.Split(source, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", path, i+1)
		}
	}
	return bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n")), err
}

func readYAML(path string) (*yaml.Node, error) {
	source, err := readText(path)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	if err = yaml.Unmarshal(source, &document); err == nil && len(document.Content) == 0 {
		err = errors.New("the file is empty")
	} else if err == nil {
		dropRepeats(&document)
		err = document.Decode(new(any)) // finds repeated keys, and anchors that never end
	}
	if err != nil {
		text := textfile.ExplainYAML(source, err)
		if rest, ok := strings.CutPrefix(text, "line "); ok {
			return nil, fmt.Errorf("%s:%s", path, rest)
		}
		return nil, fmt.Errorf("%s:1: %s", path, text)
	}
	return document.Content[0], nil
}

func (l *loader) workflow(root *yaml.Node) {
	top := l.mapping(root, "a workflow")
	l.refuseTypos(top, "name", "description", "version", "defaults", "actions")
	l.Name = cmp.Or(l.text(top["name"]), strings.TrimSuffix(filepath.Base(l.Path), filepath.Ext(l.Path)))
	defaults := l.mapping(top["defaults"], "defaults")
	l.refuseTypos(defaults, stepKeys...)
	if actions := top["actions"]; actions == nil || actions.Kind != yaml.SequenceNode || len(actions.Content) == 0 {
		l.failf(cmp.Or(actions, root), "a workflow needs a list of actions")
		return
	}
	for _, node := range top["actions"].Content {
		if d := l.draft(node, defaults); d != nil {
			l.drafts = append(l.drafts, l.versions(d)...)
		}
	}
	for _, d := range l.drafts {
		if !d.disabled {
			l.order(d, nil)
		}
	}
	if len(l.Steps) == 0 && len(l.problems) == 0 {
		l.failf(top["actions"], "every action has is_operational: false")
	}
}
