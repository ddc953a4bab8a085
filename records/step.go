package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A step is one action as it runs.
type step struct {
	*impl
	run         *run
	summary     *ActionSummary
	input       store.File[arrival]
	journal     *store.Journal
	rows, notes *store.Writer
	// passedBy holds the identities that have a note as unprocessed.
	passedBy    map[string]bool
	done, total int
}

// An actionError fails one action, and lets the run go on.
type actionError struct{ error }

func (r *run) runStep(ctx context.Context, t *impl, summary *ActionSummary) (err error) {
	s := &step{impl: t, run: r, summary: summary, passedBy: map[string]bool{}}
	summary.State, summary.Counts = Running, map[Status]int{}
	if err := r.folder.writeManifest(r.manifest); err != nil {
		return err
	}
	if s.journal, err = store.OpenJournal(r.folder.work(s.Name + ".jsonl")); err != nil {
		return err
	}
	err = store.Write(r.folder.notes(s.Name), func(notes *store.Writer) error {
		s.notes = notes
		return s.writeRows(ctx)
	})
	if err = cmp.Or(err, s.journal.Close()); err != nil {
		return fmt.Errorf("the run stopped in %s, and goes on from there when it is run again: %w", s.Name, err)
	}
	summary.State = summary.finalState()
	return r.folder.writeManifest(r.manifest)
}

// writeRows leaves an action that gives up with no rows.
func (s *step) writeRows(ctx context.Context) error {
	path := s.run.folder.rows(s.Name)
	err := store.Write(path, func(rows *store.Writer) error {
		s.rows = rows
		return s.process(ctx)
	})
	if gaveUp, ok := errors.AsType[actionError](err); ok {
		s.summary.Error, s.summary.Rows = gaveUp.Error(), 0
		return os.WriteFile(path, nil, 0o666)
	}
	return err
}

func (s *step) process(ctx context.Context) error {
	if err := s.passByEarlierLosses(); err != nil {
		return err
	}
	defer s.removeScratch()
	path, err := s.gatherInput(ctx)
	if err == nil && (s.FileLimit > 0 || s.RecordLimit > 0) {
		path, err = s.limitInput(ctx, path)
	}
	if err != nil {
		return err
	}
	if s.input, err = store.Open[arrival](path); err != nil {
		return err
	}
	defer s.input.Close()
	s.advance(0, false)
	if s.ByFile {
		return inOrder(ctx, min(s.run.Parallel, parallelFiles), s.fileJobs)
	}
	return inOrder(ctx, s.run.Parallel, s.recordJobs)
}

// gatherInput returns the file of the step's records, and counts them.
func (s *step) gatherInput(ctx context.Context) (string, error) {
	switch len(s.Dependencies) {
	case 0:
		s.total = s.run.manifest.Records
		return s.run.folder.rows(plan.Source), nil
	case 1:
		actions := s.run.manifest.Actions
		s.total = actions[slices.IndexFunc(actions, func(a ActionSummary) bool { return a.Name == s.Dependencies[0] })].Rows
		return s.run.folder.rows(s.Dependencies[0]), nil
	}
	return s.mergeDependencies(ctx)
}

// limitInput returns a file of the first records of the first input files.
func (s *step) limitInput(ctx context.Context, path string) (string, error) {
	limited, taken := s.scratch(s.Name), map[string]int{}
	return limited, store.Write(limited, func(w *store.Writer) error {
		return store.Scan(path, func(record *arrival) error {
			note := Note{Status: Filtered}
			switch {
			case taken[record.File] == 0 && s.FileLimit > 0 && len(taken) == s.FileLimit:
				note.Reason = "file_limit"
			case s.RecordLimit > 0 && taken[record.File] == s.RecordLimit:
				note.Reason = "record_limit"
			default:
				taken[record.File]++
				return w.Put(record)
			}
			s.total--
			return cmp.Or(ctx.Err(), s.settle(note.about(record)))
		})
	})
}

// scratch returns a file for the step's input, by the action that shaped it last.
func (s *step) scratch(action string) string {
	return s.run.folder.work(s.Name + "." + action + ".input")
}

func (s *step) removeScratch() {
	for _, action := range append([]string{s.Name}, s.Dependencies...) {
		_ = os.Remove(s.scratch(action)) // the next run overwrites a leftover
	}
}

func (s *step) passByEarlierLosses() error {
	for _, dependency := range s.Dependencies {
		err := store.Scan(s.run.folder.notes(dependency), func(note *Note) error {
			if note.Status.isFailure() {
				note.Reason = "upstream_failed"
			} else if note.Status != Unprocessed {
				return nil
			}
			return s.passBy(*note)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *step) passBy(note Note) error {
	if s.passedBy[note.SourceGUID] {
		return nil
	}
	s.passedBy[note.SourceGUID] = true
	note.Status, note.Error = Unprocessed, ""
	return s.settle(note)
}

// The reasons of notes that come with a warning.
const (
	guardWarned    = "guard_warn"
	guardBroke     = "guard_error"
	schemaWarned   = "schema_warn"
	answerCut      = "answer_cut"
	repromptsSpent = "reprompt_exhausted"
)

// settle counts a record, and writes its note if that has a reason.
func (s *step) settle(note Note) error {
	s.summary.Counts[note.Status]++
	if note.Reason == "" {
		return nil
	}
	note.Action = s.Name
	if note.Status == Success && slices.Contains([]string{guardWarned, guardBroke, schemaWarned, answerCut, repromptsSpent}, note.Reason) {
		s.summary.Warnings++
	}
	if note.Status.isFailure() && s.summary.FirstFailure == nil {
		first := note
		s.summary.FirstFailure = &first
	}
	if err := s.notes.Put(note); err != nil {
		return err
	}
	switch {
	case note.Status == Exhausted && s.Raise:
		return actionError{fmt.Errorf("a record failed in all of %d attempts, and on_exhausted is raise", s.Attempts)}
	case note.Reason == repromptsSpent && s.Model.Raise:
		return actionError{fmt.Errorf("a record had no valid answer in %d attempts, and on_exhausted is raise", s.Model.Attempts)}
	}
	return nil
}

func (s *step) put(row *Envelope) error {
	s.summary.Rows++
	return s.rows.Put(row)
}

func (s *step) advance(records int, reused bool) {
	s.done += records
	if reused {
		s.summary.Reused += records
	}
	s.run.Progress(s.Name, s.done, s.total)
}

// admit returns what the tool gets for a record. Only with the status Success
// is it to be called.
func (s *step) admit(namespaces object.Object) (object.Object, Note) {
	content, note := s.WithSeed(namespaces), Note{Status: Success}
	if s.Guard != nil {
		switch holds, err := s.Guard.Holds(content); {
		case err != nil && s.Guard.PassOnError:
			note = Note{Status: Success, Reason: guardBroke, Error: err.Error()}
		case err != nil:
			return nil, failure(guardBroke, err)
		case holds:
		case s.Guard.OnFalse == plan.Filter:
			return nil, Note{Status: Filtered, Reason: "guard_filter"}
		case s.Guard.OnFalse == plan.Skip:
			return nil, Note{Status: Skipped, Reason: "guard_skip"}
		default:
			note.Reason = guardWarned
		}
	}
	argument, err := s.argument(content)
	if err != nil {
		return nil, failure("missing_field", err)
	}
	return argument, note
}

func failure(reason string, err error) Note {
	return Note{Status: Failed, Reason: reason, Error: err.Error()}
}

func callFailure(outcome *store.Outcome) Note {
	note := Note{Status: Failed, Reason: "tool_error", Error: outcome.Error}
	if outcome.Exhausted {
		note.Status = Exhausted
	}
	return note
}

// contentWith returns a record's namespaces with the step's own.
func (s *step) contentWith(namespaces object.Object, row string) object.Object {
	if s.KeptSeed != "" {
		namespaces = namespaces.With(plan.Seed, s.KeptSeed)
	}
	return namespaces.With(s.Name, row)
}

// retries reports whether a record that has this note is to run again.
func (s *step) retries(note Note, guid string) bool {
	return s.run.retry != nil && note.Status.isFailure() && s.run.retry.has(s.Step, guid)
}

// call runs the tool, and puts its outcome in the journal.
func (s *step) call(ctx context.Context, key string, call func(context.Context, *store.Outcome) error) (*store.Outcome, error) {
	outcome, err := s.attempt(ctx, key, call)
	if err != nil {
		return nil, err
	}
	return outcome, s.journal.Add(outcome)
}
