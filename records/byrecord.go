package records

import (
	"context"
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A verdict is what a step makes of one record.
type verdict struct {
	note   Note
	rows   []string
	reused bool
}

func (s *step) recordJobs(yield func(*job, error) bool) {
	for line, err := range s.input.Lines() {
		work := func(ctx context.Context) (func() error, error) { return s.workOnRecord(ctx, line) }
		if !yield(&job{bytes: line.Size, work: work}, err) {
			return
		}
	}
}

func (s *step) workOnRecord(ctx context.Context, line store.Line) (emit func() error, _ error) {
	record, err := s.input.Decode(line)
	if err != nil {
		return nil, err
	}
	namespaces := record.namespaces()
	v, err := s.decide(ctx, record, namespaces)
	return func() error {
		for i, row := range v.rows {
			if err := s.put(record.child(s.Name, s.contentWith(namespaces, row), i, len(v.rows))); err != nil {
				return err
			}
		}
		s.advance(1, v.reused)
		return s.settle(v.note.about(record))
	}, err
}

func (s *step) decide(ctx context.Context, record *arrival, namespaces object.Object) (verdict, error) {
	argument, note := s.admit(namespaces)
	if note.Status == Skipped {
		return verdict{note: note, rows: []string{object.Null}}, nil
	} else if note.Status != Success {
		return verdict{note: note}, nil
	}
	in := &inquiry{step: s, record: record, content: s.WithSeed(namespaces), argument: argument, admitted: note}
	v, err := in.ask(ctx)
	if err == nil && !in.called && s.retries(v.note, record.SourceGUID) {
		in.afresh = true
		v, err = in.ask(ctx)
	}
	v.reused = !in.called
	return v, err
}

// An inquiry is the calls that a step makes for one record.
type inquiry struct {
	*step
	record *arrival
	// content is all of the record, and argument what the step observes of it.
	content, argument object.Object
	// admitted is the note if all is well.
	admitted Note
	// afresh says that the journal is not to answer, and called that it did not.
	afresh, called bool
}

func (in *inquiry) ask(ctx context.Context) (verdict, error) {
	switch {
	case in.Model != nil:
		return in.askModel(ctx)
	case in.Review != nil:
		return in.askPerson(ctx)
	}
	text := in.argument.String()
	outcome, err := in.once(ctx, in.schema.Name, text, func(ctx context.Context) (json.RawMessage, error) {
		if in.recordTool {
			return in.callWithValue(ctx, text)
		}
		return in.callWithPorts(ctx, in.argument)
	})
	if err != nil {
		return verdict{}, err
	}
	return in.judge(outcome, in.admitted), nil
}

// once makes a call, unless the journal has the outcome of that action for that input.
func (in *inquiry) once(ctx context.Context, action, input string, call func(context.Context) (json.RawMessage, error)) (*store.Outcome, error) {
	key := newID("call", action, in.record.parents(), input)
	if !in.afresh {
		if outcome, err := in.journal.Find(key); err != nil || outcome != nil {
			return outcome, err
		}
	}
	in.called = true
	return in.call(ctx, key, func(ctx context.Context, outcome *store.Outcome) error {
		result, err := call(ctx)
		outcome.Result = compact(result)
		return err
	})
}

// judge reads a call's outcome. admitted is the note if all is well.
func (s *step) judge(outcome *store.Outcome, admitted Note) verdict {
	if outcome.Error != "" {
		return verdict{note: callFailure(outcome)}
	}
	rows := rowsOf(string(outcome.Result))
	if len(rows) == 0 {
		return s.emptyVerdict()
	}
	for _, row := range rows {
		if err := s.Schema.Check(row); err != nil {
			return verdict{note: failure("invalid_output", err)}
		}
	}
	return verdict{note: admitted, rows: rows}
}

// rowsOf returns the elements of a list, or else the one value.
func rowsOf(result string) (rows []string) {
	list := gjson.Parse(result)
	if !list.IsArray() {
		return []string{result}
	}
	for _, row := range list.ForEach {
		rows = append(rows, row.Raw)
	}
	return rows
}

func (s *step) emptyVerdict() verdict {
	if s.FailsOnEmpty {
		return verdict{note: Note{Status: Failed, Reason: "empty_result"}}
	}
	return verdict{note: Note{Status: Filtered, Reason: "empty_result"}}
}

// compact gives valid JSON the form that it has when it is read from a journal,
// since ids depend on its text.
func compact(value []byte) []byte { return []byte(gjson.GetBytes(value, "@ugly").Raw) }
