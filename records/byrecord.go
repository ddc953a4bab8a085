package records

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A verdict is what a record tool's step makes of one record.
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
	text := argument.String()
	key := newID("call", s.schema.Name, record.parents(), text)
	outcome, err := s.journal.Find(key)
	if err != nil {
		return verdict{}, err
	}
	if outcome != nil {
		if v := s.judge(outcome, note); !s.retries(v.note, record.SourceGUID) {
			v.reused = true
			return v, nil
		}
	}
	outcome, err = s.call(ctx, key, func(ctx context.Context, outcome *store.Outcome) (err error) {
		if s.recordTool {
			outcome.Result, err = s.callWithValue(ctx, text)
		} else {
			outcome.Result, err = s.callWithPorts(ctx, argument)
		}
		outcome.Result = compact(outcome.Result)
		return err
	})
	if err != nil {
		return verdict{}, err
	}
	return s.judge(outcome, note), nil
}

// judge reads a call's outcome. admitted is the note if all is well.
func (s *step) judge(outcome *store.Outcome, admitted Note) verdict {
	if outcome.Error != "" {
		return verdict{note: callFailure(outcome)}
	}
	rows := []string{string(outcome.Result)}
	if result := gjson.Parse(rows[0]); result.IsArray() {
		rows = nil
		for _, row := range result.ForEach {
			rows = append(rows, row.Raw)
		}
	}
	if len(rows) == 0 && s.FailsOnEmpty {
		return verdict{note: Note{Status: Failed, Reason: "empty_result"}}
	} else if len(rows) == 0 {
		return verdict{note: Note{Status: Filtered, Reason: "empty_result"}}
	}
	for _, row := range rows {
		if err := s.Schema.Check(row); err != nil {
			return verdict{note: failure("invalid_output", err)}
		}
	}
	return verdict{note: admitted, rows: rows}
}

// compact gives valid JSON the form that it has when it is read from a journal,
// since ids depend on its text.
func compact(value []byte) []byte { return []byte(gjson.GetBytes(value, "@ugly").Raw) }
