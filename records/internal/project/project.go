// Package project reads the layout of an agent-actions project folder.
package project

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/textfile"
)

// A Project is a folder with an agent_actions.yml.
type Project struct {
	// Root is empty where there is no project.
	Root      string
	ToolPaths []string
	SchemaDir string
	// Defaults hold where a workflow says nothing.
	Defaults Defaults
}

// Defaults are the settings under default_agent_config that count here.
type Defaults struct {
	ModelName   string    `yaml:"model_name"`
	ChunkConfig yaml.Node `yaml:"chunk_config"`
}

// Names is a list in YAML that can also be written as its only element.
type Names []string

func (n *Names) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*n = Names{node.Value}
		return nil
	}
	return node.Decode((*[]string)(n))
}

// Find returns the project that dir is in, or the zero Project.
func Find(dir string) (Project, error) {
	dir, err := filepath.Abs(dir)
	for ; err == nil; dir = filepath.Dir(dir) {
		for _, name := range []string{"agent_actions.yml", "agent_actions.yaml"} {
			if p, err := read(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				return p, err
			}
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return Project{}, err
}

func read(path string) (Project, error) {
	source, err := textfile.Read(path)
	if err != nil {
		return Project{}, err
	}
	var settings struct {
		ToolPath   Names    `yaml:"tool_path"`
		SchemaPath string   `yaml:"schema_path"`
		Defaults   Defaults `yaml:"default_agent_config"`
	}
	if err := yaml.Unmarshal(source, &settings); err != nil {
		return Project{}, fmt.Errorf("%s: %s", path, textfile.ExplainYAML(source, err))
	}
	p := Project{Root: filepath.Dir(path), Defaults: settings.Defaults}
	p.SchemaDir = p.resolve(cmp.Or(settings.SchemaPath, "schema"))
	if _, err := os.Stat(p.resolve("tools")); err == nil && settings.ToolPath == nil {
		settings.ToolPath = Names{"tools"}
	}
	for _, dir := range settings.ToolPath {
		p.ToolPaths = append(p.ToolPaths, p.resolve(dir))
	}
	return p, nil
}

func (p Project) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.Root, path)
}
