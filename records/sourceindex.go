package records

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A mapping is what the source_index of a file tool's rows says of its inputs.
type mapping struct {
	inputs []usage
	// refused holds the inputs that have a row which does not fit the schema.
	refused      map[int]error
	hasAggregate bool
	// fileFailure, if it has a status, is the note of every input.
	fileFailure Note
	outputs     int
}

// A usage counts the rows that name one input.
type usage struct {
	children, mentions, emitted int32
	// shared says that one of those rows names another input too.
	shared bool
}

func newMapping(inputs int) *mapping {
	return &mapping{inputs: make([]usage, inputs), refused: map[int]error{}}
}

// sources returns the distinct inputs that an output names, its parent first,
// and none for an aggregate.
func (m *mapping) sources(output gjson.Result) (positions []int, _ error) {
	index := output.Get("source_index")
	switch {
	case !index.Exists() || !output.Get("data").IsObject():
		return nil, errors.New("it needs a source_index, and an object as its data")
	case index.Type == gjson.Null:
		return nil, nil
	case len(index.Array()) == 0:
		return nil, errors.New("its source_index is an empty list; use null for a row that no single input produced")
	}
	named := map[int]bool{}
	for i, element := range index.Array() {
		if strings.Trim(element.Raw, "0123456789") != "" || element.Type != gjson.Number {
			return nil, fmt.Errorf("its source_index has %.40s, which is not a position: a whole number from 0", element.Raw)
		}
		position := int(min(element.Num, math.MaxInt32))
		if position >= len(m.inputs) && i == 0 {
			return nil, fmt.Errorf("its parent is at position %.40s, and the tool got %d records", element.Raw, len(m.inputs))
		}
		if position < len(m.inputs) && !named[position] {
			named[position], positions = true, append(positions, position)
		}
	}
	return positions, nil
}

func (m *mapping) add(output gjson.Result, check func(row string) error) {
	m.outputs++
	positions, err := m.sources(output)
	if err != nil {
		m.failFile("invalid_source_index", fmt.Errorf("output %d: %w", m.outputs-1, err))
		return
	}
	if err := check(output.Get("data").Raw); err != nil && len(positions) != 1 {
		m.failFile("invalid_output", fmt.Errorf("output %d, which is of no single record: %w", m.outputs-1, err))
	} else if err != nil && m.refused[positions[0]] == nil {
		m.refused[positions[0]] = err
	}
	if len(positions) == 0 {
		m.hasAggregate = true
		return
	}
	m.inputs[positions[0]].children++
	for _, position := range positions {
		m.inputs[position].mentions++
		m.inputs[position].shared = m.inputs[position].shared || len(positions) > 1
	}
}

// finish fails the file if dropping a record's rows would cost another its own.
func (m *mapping) finish() {
	for position, input := range m.inputs {
		if err := m.refused[position]; err != nil && input.shared {
			m.failFile("invalid_output", fmt.Errorf("the record at position %d shares a row with another: %w", position, err))
		}
	}
}

func (m *mapping) failFile(reason string, err error) {
	if m.fileFailure.Status == "" {
		m.fileFailure = failure(reason, err)
	}
}

func (m *mapping) noteOf(position int) Note {
	switch input := m.inputs[position]; {
	case m.fileFailure.Status != "":
		return m.fileFailure
	case m.refused[position] != nil:
		return failure("invalid_output", m.refused[position])
	case input.children == 0 && input.mentions > 0:
		return Note{Status: Success, Reason: "consumed_into_output"}
	case input.mentions == 0 && !m.hasAggregate:
		return Note{Status: Unprocessed, Reason: "tool_missing_record"}
	}
	return Note{Status: Success}
}

// eachRow visits the envelopes of the tool's outputs, each with its parent's place.
func (b *batch) eachRow(ctx context.Context, visit func(*Envelope, store.Span) error) error {
	aggregates := 0
	return b.outputs(func(output gjson.Result) error {
		positions, _ := b.mapping.sources(output) // an error has failed the file
		place := b.given[0]
		if len(positions) > 0 {
			if b.mapping.noteOf(positions[0]).Status.isFailure() {
				return nil
			}
			place = b.given[positions[0]]
		}
		parent, err := b.input.At(place)
		if err != nil {
			return err
		}
		content := b.contentWith(parent.namespaces(), output.Get("data").Raw)
		if len(positions) == 0 {
			aggregates++
			return visit(aggregateRow(b.Name, b.file, content, aggregates), place)
		}
		use := &b.mapping.inputs[positions[0]]
		row := parent.child(b.Name, content, int(use.emitted), int(use.children))
		use.emitted++
		if err := b.fold(ctx, row, parent, positions); err != nil {
			return err
		}
		return visit(row, place)
	})
}

// fold lists the other inputs of row in it. If they and its parent are all the
// pieces of one split, and no other row names any, it is that record again.
func (b *batch) fold(ctx context.Context, row *Envelope, parent *arrival, positions []int) error {
	if len(positions) == 1 {
		return nil
	}
	last := len(parent.Splits) - 1
	whole := last >= 0 && parent.Splits[last].Pieces == len(positions) &&
		!slices.ContainsFunc(positions, func(position int) bool { return b.mapping.inputs[position].mentions > 1 })
	var spans []store.Span
	for _, position := range positions[1:] {
		spans = append(spans, b.given[position])
	}
	err := b.each(ctx, spans, func(_ int, folded *arrival) error {
		row.FoldedSources = append(row.FoldedSources, folded.SourceGUID)
		whole = whole && slices.Equal(folded.Splits, parent.Splits)
		return nil
	})
	if whole {
		row.SourceGUID = parent.Splits[last].SourceGUID
		row.setSplits(parent.Splits[:last])
	}
	row.reidentify(newID("fold", row.TargetID, strconv.FormatBool(whole), strings.Join(row.FoldedSources, "")))
	return err
}
