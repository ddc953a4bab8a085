package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// formatVersion is that of the run folders which this code writes.
const formatVersion = 1

// A folder is where a run keeps everything.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(append([]string{string(f)}, names...)...)
}

func (f folder) rows(action string) string  { return f.path(action + ".jsonl") }
func (f folder) notes(action string) string { return f.path(action + ".status.jsonl") }
func (f folder) work(name string) string    { return f.path(".journal", name) }

// A manifest is run.json. Its paths are relative to the folder where they can be.
type manifest struct {
	Format       int    `json:"format"`
	WorkflowPath string `json:"workflow_path"`
	InputPath    string `json:"input_path"`
	// Owned are the names whose files a run has written here.
	Owned []string `json:"owned"`
	Summary
}

func (f folder) readManifest() (*manifest, error) {
	text, err := os.ReadFile(f.path("run.json"))
	if err != nil {
		return nil, fmt.Errorf("%s holds no run: %w", f, err)
	}
	var header struct{ Format int }
	if json.Unmarshal(text, &header) == nil && header.Format > formatVersion {
		return nil, fmt.Errorf("%s has the format %d, and this version of actionmesh reads up to %d", f, header.Format, formatVersion)
	}
	var m manifest
	if json.Unmarshal(text, &m) != nil || m.Format < 1 {
		return nil, fmt.Errorf("%s is damaged, or is not of a records run", f.path("run.json"))
	}
	return &m, nil
}

func (f folder) writeManifest(m *manifest) error {
	return store.Write(f.path("run.json"), func(w *store.Writer) error { return w.Put(m) })
}

// lock keeps other runs out until unlock is called or the process ends.
func (f folder) lock() (unlock func() error, _ error) {
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(f.path(".lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another run is using %s", f)
	}
	return lock.Unlock, err
}

// claim returns the manifest of a run of w in the folder. It refuses a folder
// in which that would overwrite another run's files, or a user's.
func (f folder) claim(w *plan.Workflow, input string, fresh bool) (*manifest, error) {
	m := &manifest{Format: formatVersion, WorkflowPath: f.relative(w.Path), InputPath: f.relative(input), Summary: Summary{Workflow: w.Name}}
	switch old, err := f.readManifest(); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case input == "":
		m.InputPath, m.Owned, m.Records, m.Warnings = old.InputPath, old.Owned, old.Records, old.Warnings
	case !fresh && old.Records > 0 && (old.Workflow != w.Name || old.InputPath != m.InputPath):
		return nil, fmt.Errorf("%s holds a run of %s on %s; use another folder, or replace that run with --fresh", f, old.Workflow, f.resolve(old.InputPath))
	default:
		m.Owned = old.Owned
	}
	names := []string{plan.Source}
	for _, step := range w.Steps {
		names, m.Actions = append(names, step.Name), append(m.Actions, ActionSummary{Name: step.Name, State: Pending})
	}
	for _, name := range names {
		owned := slices.Contains(m.Owned, name)
		for _, path := range []string{f.rows(name), f.notes(name)} {
			if _, err := os.Stat(path); err == nil && (!owned || f.relative(path) == m.InputPath) {
				return nil, fmt.Errorf("the run would overwrite %s; use another folder", path)
			}
		}
		if !owned {
			m.Owned = append(m.Owned, name)
		}
	}
	if m.InputPath == "." {
		return nil, fmt.Errorf("%s cannot be both the input and the output; use another folder", f)
	}
	return m, nil
}

func (f folder) relative(path string) string {
	here, _ := filepath.Abs(string(f)) // without a working folder, no file opens either
	path, _ = filepath.Abs(path)
	if relative, err := filepath.Rel(here, path); err == nil {
		return filepath.ToSlash(relative)
	}
	return path
}

func (f folder) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return f.path(path)
}
