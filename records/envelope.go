package records

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// An Envelope is one row of an action's output: a line of OUT/ACTION.jsonl.
// Ids follow from the input and the tools' results, so a row that comes out the
// same in another run has the same ids.
type Envelope struct {
	// SourceGUID is the record's identity, which steps from one row to one keep.
	SourceGUID string `json:"source_guid"`
	// ParentSourceGUID is, for a piece of a split record, the original's identity.
	ParentSourceGUID string `json:"parent_source_guid,omitempty"`
	// TargetID identifies this row, ParentTargetID the one that it was made
	// from, and RootTargetID the first of that line: an input row or an aggregate.
	TargetID       string `json:"target_id"`
	ParentTargetID string `json:"parent_target_id,omitempty"`
	RootTargetID   string `json:"root_target_id"`
	// MergedTargetIDs are the other parents, where dependencies were merged.
	MergedTargetIDs []string `json:"merged_target_ids,omitempty"`
	// NodeID names the step that made this row, and Lineage all steps so far.
	NodeID  string   `json:"node_id,omitempty"`
	Lineage []string `json:"lineage,omitempty"`
	// FoldedSources are the identities of the records folded into this row.
	FoldedSources []string `json:"folded_sources,omitempty"`
	// AggregatedBy names the action that made the root from no single record.
	AggregatedBy string `json:"aggregated_by,omitempty"`
	// Splits are those of which this row is a piece, the latest last.
	Splits []Split `json:"splits,omitempty"`
	// File and Line say where in the input the record is. An aggregate has no line.
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
	// Content is an object with the input row under "source", and each action's
	// output under the action's name.
	Content json.RawMessage `json:"content"`
}

// A Split is the making of several records from one.
type Split struct {
	// SourceGUID is the identity of the record that was split.
	SourceGUID string `json:"source_guid"`
	Action     string `json:"action"`
	Pieces     int    `json:"pieces"`
}

// A Status says what became of a record in one action.
type Status string

// The statuses of records.
const (
	Success   Status = "success"
	Failed    Status = "failed"
	Exhausted Status = "exhausted" // failed in each attempt, on rate-limit or network errors
	Filtered  Status = "filtered"  // ends here, by a guard or an empty result
	Skipped   Status = "skipped"   // flows on without the tool, by a guard
	// Unprocessed is for a record that failed or was dropped earlier, or that a
	// file tool left out.
	Unprocessed Status = "unprocessed"
)

func (s Status) isFailure() bool { return s == Failed || s == Exhausted }

// A Note is a line of OUT/ACTION.status.jsonl. It tells of a record that did
// not simply become a row.
type Note struct {
	Action string `json:"action"`
	Status Status `json:"status"`
	// Reason is a fixed word for programs, such as "tool_missing_record".
	Reason string `json:"reason"`
	Error  string `json:"error,omitempty"`
	// The rest is from the envelope that the action got.
	SourceGUID string `json:"source_guid"`
	TargetID   string `json:"target_id"`
	File       string `json:"file"`
	Line       int    `json:"line,omitempty"`
}

// about returns the note for a record.
func (n Note) about(e *arrival) Note {
	n.SourceGUID, n.TargetID, n.File, n.Line = e.SourceGUID, e.TargetID, e.File, e.Line
	return n
}

var idSpace = uuid.NewSHA1(uuid.NameSpaceURL, []byte("https://github.com/actionmesh/actionmesh/records"))

// newID returns the UUID of its parts. Run folders depend on it for good.
func newID(parts ...string) string {
	return uuid.NewSHA1(idSpace, []byte(strings.Join(parts, "\x00"))).String()
}

// countedRows bounds the distinct rows of a file that are counted. Ids depend on it for good.
const countedRows = 500_000

// A sourceFile makes the envelopes of one input file. A row's identity is its
// content and its number among equal rows, so it outlasts edits to the others.
type sourceFile struct {
	name string
	// seen counts rows by a digest. A collision only skips a number.
	seen map[[8]byte]uint32
	// uncounted is how many rows seen had no room for. Their order numbers them.
	uncounted int
}

func (f *sourceFile) row(line int, record string) *Envelope {
	sum := sha256.Sum256([]byte(record))
	digest := [8]byte(sum[:])
	number := int(f.seen[digest]) + 1
	if number > 1 || len(f.seen) < countedRows {
		f.seen[digest]++
	} else {
		f.uncounted++
		number = -f.uncounted
	}
	guid := newID("source", f.name, strconv.Itoa(number), record)
	id := newID("target", guid)
	return &Envelope{SourceGUID: guid, TargetID: id, RootTargetID: id, File: f.name, Line: line, Content: json.RawMessage(`{"source":` + record + `}`)}
}

func (e *Envelope) namespaces() object.Object { return object.Parse(string(e.Content)) }

// An arrival is a row as an action gets it.
type arrival struct {
	Envelope
	// AlsoFrom are the target ids of the rows that were merged into it.
	AlsoFrom []string `json:"also_from,omitempty"`
}

// parents identifies the rows that e stands for.
func (e *arrival) parents() string { return e.TargetID + strings.Join(e.AlsoFrom, "") }

// child returns the nth of count rows that an action makes of e.
func (e *arrival) child(action string, content object.Object, nth, count int) *Envelope {
	c := e.Envelope
	text := content.String()
	c.Content, c.ParentTargetID, c.MergedTargetIDs, c.FoldedSources = json.RawMessage(text), e.TargetID, e.AlsoFrom, nil
	if count > 1 {
		c.SourceGUID = newID("piece", e.SourceGUID, action, strconv.Itoa(nth))
		c.setSplits(append(slices.Clip(e.Splits), Split{e.SourceGUID, action, count}))
	}
	c.TargetID = newID("target", action, e.parents(), c.SourceGUID, strconv.Itoa(count), text)
	c.NodeID = action + "_" + c.TargetID
	if count > 1 {
		c.NodeID += "_" + strconv.Itoa(nth)
	}
	c.Lineage = append(slices.Clip(e.Lineage), c.NodeID)
	return &c
}

func (e *Envelope) setSplits(splits []Split) {
	e.Splits, e.ParentSourceGUID = splits, ""
	if len(splits) > 0 {
		e.ParentSourceGUID = splits[0].SourceGUID
	}
}

// aggregateRow returns the nth new root that an action makes of a file.
func aggregateRow(action, file string, content object.Object, nth int) *Envelope {
	text := content.String()
	guid := newID("aggregate", action, file, strconv.Itoa(nth), text)
	id := newID("target", guid)
	return &Envelope{
		SourceGUID: guid, TargetID: id, RootTargetID: id, NodeID: action + "_" + id, Lineage: []string{action + "_" + id},
		AggregatedBy: action, File: file, Content: json.RawMessage(text),
	}
}

// identities returns those that the record has had, the present one last.
func (e *Envelope) identities() (guids []string) {
	for _, split := range e.Splits {
		guids = append(guids, split.SourceGUID)
	}
	return append(guids, e.SourceGUID)
}

// reidentify gives a row that has just been made another target id.
func (e *Envelope) reidentify(id string) {
	e.NodeID, e.TargetID = strings.Replace(e.NodeID, e.TargetID, id, 1), id
	e.Lineage[len(e.Lineage)-1] = e.NodeID
}
