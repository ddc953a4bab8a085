package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/input"
	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// DefaultParallel is the default of [Config.Parallel], and MaxParallel its limit.
const (
	DefaultParallel = 64
	MaxParallel     = 4096
)

// A Workflow is a checked workflow file. It can be run any number of times.
type Workflow struct {
	plan *plan.Workflow
	// model, if set, replaces every model_name.
	model string
}

// Load reads and checks the workflow at path, with its schemas and seed data.
// The error has a line for each problem, as FILE:LINE:COLUMN: message.
func Load(path string) (*Workflow, error) {
	p, err := plan.Load(path)
	if err != nil {
		return nil, err
	}
	return &Workflow{plan: p}, nil
}

// LoadRun is [Load] for the workflow that last ran in the folder out.
func LoadRun(out string) (*Workflow, error) {
	m, err := folder(out).readManifest()
	if err != nil {
		return nil, err
	}
	return Load(folder(out).resolve(m.WorkflowPath))
}

// Path returns the workflow's file.
func (w *Workflow) Path() string { return w.plan.Path }

// WithModel returns the workflow with one chat action for all of its model steps,
// whatever their model_name. An empty name changes nothing.
func (w *Workflow) WithModel(name string) *Workflow {
	return &Workflow{plan: w.plan, model: cmp.Or(name, w.model)}
}

// NeedsReviews reports whether the workflow has a human step. See [Config.Ask].
func (w *Workflow) NeedsReviews() bool {
	return slices.ContainsFunc(w.plan.Steps, func(s *plan.Step) bool { return s.Review != nil })
}

// A Config sets up a run.
type Config struct {
	// Input is a JSON, JSON Lines, CSV, TSV, XLSX, text or Markdown file, or a
	// folder of them. By default it is the workflow's agent_io/staging.
	Input string
	// Sheet names the sheet to read, of workbooks that have data on several.
	Sheet string
	// HeaderLine is the line of the header in each CSV, TSV and XLSX file. By
	// default it is looked for below any titles.
	HeaderLine int
	// Encoding names that of input files with no byte-order mark, such as
	// "windows-1252". By default it is UTF-8.
	Encoding string
	// Out is the run folder. It is made if it is absent.
	Out string
	// Fresh forgets the results of earlier runs in Out.
	Fresh bool
	// Parallel is how many records are with the tools at once, [DefaultParallel]
	// by default.
	Parallel int
	// Progress, if set, is called as an action's records are done, never
	// concurrently.
	Progress func(action string, done, total int)
	// Ask has a person review one record of a human step. It is called for up to
	// Parallel records at once. An error fails the record. See [AskReview].
	Ask func(context.Context, Question) (Review, error)
}

// Check reports the steps whose impl ex does not serve, or that do not fit it.
func (w *Workflow) Check(ctx context.Context, ex mesh.Executor) error {
	_, err := w.findImpls(ctx, ex)
	return err
}

// Run runs the workflow on ex, action by action. No tool is called before the
// workflow and the whole input have been checked, or for a record whose outcome
// an earlier run left in the folder; so a run that was stopped in any way goes
// on where it was. Records and actions that fail are in the summary. An error
// says that the run did not begin, or was stopped.
func (w *Workflow) Run(ctx context.Context, ex mesh.Executor, cfg Config) (*Summary, error) {
	cfg.Input = cmp.Or(cfg.Input, filepath.Join(w.plan.Home, "agent_io", "staging"))
	return (&run{Config: cfg, workflow: w.plan}).execute(ctx, ex, w)
}

// A Selection narrows down the failures of a run. The zero value is all of them.
type Selection struct {
	// From leaves out the actions that do not depend on this one.
	From string
	// Record is the source_guid of the only record wanted.
	Record string
}

func (s Selection) has(step *plan.Step, guid string) bool {
	return (s.From == "" || s.From == step.Name || slices.Contains(step.Ancestors, s.From)) && (s.Record == "" || s.Record == guid)
}

// Failures visits the selected records that failed in the run folder out.
func (w *Workflow) Failures(out string, only Selection, visit func(Note)) error {
	var names []string
	found := false
	for _, step := range w.plan.Steps {
		names = append(names, step.Name)
		err := store.Scan(folder(out).notes(step.Name), func(note *Note) error {
			if note.Status.isFailure() && only.has(step, note.SourceGUID) {
				found = true
				visit(*note)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if only.From != "" && !slices.Contains(names, only.From) {
		return fmt.Errorf("%s has no action %q%s", w.plan.Name, only.From, suggest.Nearest(only.From, names))
	}
	if only.Record != "" && !found {
		return fmt.Errorf("no record with the source_guid %q has failed", only.Record)
	}
	return nil
}

// Retry is [Workflow.Run] on the records that cfg.Out already has, and calls
// the tools again for the selected failures. A file tool gets the whole file of
// such a record. Later actions run for the rows that are new or changed.
// cfg.Input and cfg.Fresh are not used.
func (w *Workflow) Retry(ctx context.Context, ex mesh.Executor, cfg Config, only Selection) (*Summary, error) {
	m, err := folder(cfg.Out).readManifest()
	if err != nil {
		return nil, err
	}
	if m.Records == 0 {
		return nil, fmt.Errorf("the run in %s has read no records; start it with `records run`", cfg.Out)
	}
	if err := w.Failures(cfg.Out, only, func(Note) {}); err != nil {
		return nil, err
	}
	cfg.Input, cfg.Fresh = "", false
	return (&run{Config: cfg, workflow: w.plan, retry: &only}).execute(ctx, ex, w)
}

// A run replays the whole workflow, and calls a tool only where the action's
// journal has no outcome. Resuming and retrying are therefore the same as a
// first run.
type run struct {
	Config
	workflow *plan.Workflow
	retry    *Selection // nil unless failures run again
	folder   folder
	manifest *manifest
}

func (r *run) execute(ctx context.Context, ex mesh.Executor, w *Workflow) (*Summary, error) {
	r.folder, r.Parallel = folder(r.Out), cmp.Or(r.Parallel, DefaultParallel)
	if r.Out == "" || r.Parallel < 1 || r.Parallel > MaxParallel {
		return nil, fmt.Errorf("a run needs an output folder, and from 1 to %d records in parallel", MaxParallel)
	}
	if r.Progress == nil {
		r.Progress = func(string, int, int) {}
	}
	if r.Ask == nil && w.NeedsReviews() {
		return nil, errors.New("the workflow has a human step, so its run needs Config.Ask")
	}
	impls, err := w.findImpls(ctx, ex)
	if err != nil {
		return nil, err
	}
	unlock, err := r.folder.lock()
	if err != nil {
		return nil, err
	}
	err = r.prepare(ctx)
	for i := 0; err == nil && i < len(impls); i++ {
		err = r.runStep(ctx, impls[i], &r.manifest.Actions[i])
	}
	if err = errors.Join(err, unlock()); err != nil {
		return nil, err
	}
	return &r.manifest.Summary, nil
}

func (r *run) prepare(ctx context.Context) (err error) {
	if r.manifest, err = r.folder.claim(r.workflow, r.Input, r.Fresh); err != nil {
		return err
	}
	if r.Input != "" {
		if err := store.Write(r.folder.rows(plan.Source), func(w *store.Writer) error { return r.stage(ctx, w) }); err != nil {
			return err
		}
	}
	return os.MkdirAll(r.folder.work(""), 0o777)
}

// stage copies the input into the folder. Bad input leaves that as it was.
func (r *run) stage(ctx context.Context, w *store.Writer) error {
	files, err := input.Files(r.Input, r.Out)
	for i := 0; err == nil && i < len(files); i++ {
		file, source := files[i], sourceFile{name: files[i].Name, seen: map[[8]byte]uint32{}}
		file.Sheet, file.HeaderLine, file.Encoding, file.Chunking = r.Sheet, r.HeaderLine, r.Encoding, r.workflow.Chunking
		file.Warn = func(line int, what string) { r.manifest.warn(file.Name, line, what) }
		err = file.Read(func(record string, line int) error {
			r.manifest.Records++
			return cmp.Or(ctx.Err(), w.Put(source.row(line, record)))
		})
	}
	if err == nil && r.Fresh {
		err = os.RemoveAll(r.folder.work(""))
	}
	if err != nil {
		return err
	}
	return r.folder.writeManifest(r.manifest)
}
