package records

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A Stage is what one action, or "source", has of a record's lineage.
type Stage struct {
	Action string      `json:"action"`
	Rows   []*Envelope `json:"rows,omitempty"`
	Notes  []*Note     `json:"notes,omitempty"`
}

// Lineage returns where a record of the run in the folder out came from and
// what became of it, action by action. The record is named by a source_guid, a
// target_id or a node_id, or by its place in the input as FILE:LINE.
func Lineage(out, record string) ([]Stage, error) {
	m, err := folder(out).readManifest()
	if err != nil {
		return nil, err
	}
	t := &tracer{folder: folder(out), record: record, earlier: set{}, later: set{}, foldedIn: set{}, laterGUIDs: set{}}
	stages := []Stage{{Action: plan.Source}}
	for _, action := range m.Actions {
		stages = append(stages, Stage{Action: action.Name})
	}
	for _, stage := range slices.Backward(stages) {
		if err := t.findAncestors(stage.Action); err != nil {
			return nil, err
		}
	}
	if len(t.later) == 0 {
		return nil, fmt.Errorf("%s has no record %q; give a source_guid, a target_id, or FILE:LINE", out, record)
	}
	for i := range stages {
		if err := t.gather(&stages[i]); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(stages, func(s Stage) bool { return len(s.Rows)+len(s.Notes) == 0 }), nil
}

type set map[string]bool

func (s set) add(ids ...string) {
	for _, id := range ids {
		if id != "" {
			s[id] = true
		}
	}
}

func (s set) hasAny(ids ...string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return s[id] })
}

// A tracer follows the links of rows backward, and then forward.
type tracer struct {
	folder folder
	record string
	// earlier and later are the target ids of the record's ancestors, and of it
	// and its descendants. Folds name identities, which the other two hold.
	earlier, later       set
	foldedIn, laterGUIDs set
}

func (t *tracer) isNamed(row *Envelope) bool {
	file, isAtLine := strings.CutSuffix(t.record, ":"+strconv.Itoa(row.Line))
	return t.record != "" && (t.record == row.SourceGUID || t.record == row.TargetID || t.record == row.NodeID) ||
		isAtLine && row.NodeID == "" && strings.HasSuffix("/"+file, "/"+row.File)
}

func (t *tracer) findAncestors(action string) error {
	return store.Scan(t.folder.rows(action), func(row *Envelope) error {
		named := t.isNamed(row)
		if named {
			t.later.add(row.TargetID)
		}
		if named || t.earlier[row.TargetID] || t.foldedIn[row.SourceGUID] {
			t.earlier.add(row.TargetID, row.ParentTargetID)
			t.earlier.add(row.MergedTargetIDs...)
			t.foldedIn.add(row.FoldedSources...)
		}
		return nil
	})
}

func (t *tracer) gather(stage *Stage) error {
	err := store.Scan(t.folder.notes(stage.Action), func(note *Note) error {
		if t.later[note.TargetID] || t.laterGUIDs[note.SourceGUID] {
			stage.Notes = append(stage.Notes, note)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return store.Scan(t.folder.rows(stage.Action), func(row *Envelope) error {
		if t.later.hasAny(row.TargetID, row.ParentTargetID) || t.later.hasAny(row.MergedTargetIDs...) || t.laterGUIDs.hasAny(row.FoldedSources...) {
			t.later.add(row.TargetID)
			t.laterGUIDs.add(row.SourceGUID)
		}
		if t.later[row.TargetID] || t.earlier[row.TargetID] {
			stage.Rows = append(stage.Rows, row)
		}
		return nil
	})
}
