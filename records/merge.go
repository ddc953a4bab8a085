package records

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// A merge joins the rows of one more dependency, right, to those so far. Rows
// pair if they are the same record, or one is a piece of the other.
type merge struct {
	*step
	leftNames []string
	rightName string
	right     store.File[arrival]
	// byIdentity finds rows by their own identity, and bySplit by earlier ones.
	byIdentity, bySplit store.Index
	// spans are the right rows in order, and paired says which have a partner.
	spans  []store.Span
	paired []bool
}

// mergeDependencies returns a file of the merged rows, in the order of the first.
func (s *step) mergeDependencies(ctx context.Context) (string, error) {
	left := s.run.folder.rows(s.Dependencies[0])
	for i, name := range s.Dependencies[1:] {
		m := &merge{step: s, leftNames: s.Dependencies[:i+1], rightName: name}
		if err := store.Write(s.scratch(name), func(w *store.Writer) error { return m.write(ctx, left, w) }); err != nil {
			return "", err
		}
		left = s.scratch(name)
	}
	return left, nil
}

func (m *merge) write(ctx context.Context, leftPath string, w *store.Writer) (err error) {
	if m.right, err = store.Open[arrival](m.run.folder.rows(m.rightName)); err != nil {
		return err
	}
	defer m.right.Close()
	if err := m.index(ctx); err != nil {
		return err
	}
	m.total = 0
	err = store.Scan(leftPath, func(left *arrival) error {
		if err := cmp.Or(ctx.Err(), m.checkAggregate(left, m.rightName)); err != nil {
			return err
		}
		return m.pair(left, w)
	})
	for i := 0; err == nil && i < len(m.spans); i++ {
		if !m.paired[i] {
			var right *arrival
			if right, err = m.right.At(m.spans[i]); err == nil {
				err = m.unpaired(right)
			}
		}
	}
	return err
}

func (m *merge) index(ctx context.Context) error {
	err := m.right.Each(func(right *arrival, span store.Span) error {
		m.spans = append(m.spans, span)
		m.byIdentity.Add(right.SourceGUID, span)
		for _, split := range right.Splits {
			m.bySplit.Add(split.SourceGUID, span)
		}
		return cmp.Or(ctx.Err(), m.checkAggregate(right, m.leftNames...))
	})
	m.byIdentity.Sort()
	m.bySplit.Sort()
	m.paired = make([]bool, len(m.spans))
	return err
}

// checkAggregate refuses an aggregate that one of the other branches never saw.
func (m *merge) checkAggregate(row *arrival, others ...string) error {
	if row.AggregatedBy == "" {
		return nil
	}
	steps := m.run.workflow.Steps
	for _, name := range others {
		other := steps[slices.IndexFunc(steps, func(s *plan.Step) bool { return s.Name == name })]
		if name != row.AggregatedBy && !slices.Contains(other.Ancestors, row.AggregatedBy) {
			return actionError{fmt.Errorf("the aggregate of %s cannot be merged with %s, which does not read it", row.AggregatedBy, name)}
		}
	}
	return nil
}

func (m *merge) pair(left *arrival, w *store.Writer) error {
	candidates := slices.Collect(m.bySplit.Find(left.SourceGUID))
	for _, guid := range left.identities() {
		candidates = slices.AppendSeq(candidates, m.byIdentity.Find(guid))
	}
	before := m.total
	for _, span := range candidates {
		right, err := m.right.At(span)
		if err != nil {
			return err
		}
		if !slices.Contains(left.identities(), right.SourceGUID) && !slices.Contains(right.identities(), left.SourceGUID) {
			continue
		}
		i, _ := slices.BinarySearchFunc(m.spans, span, store.Span.Compare)
		m.paired[i] = true
		m.total++
		if err := w.Put(merged(left, right)); err != nil {
			return err
		}
	}
	if m.total > before {
		return nil
	}
	if err := m.checkSplits(left); err != nil {
		return err
	}
	return m.unpaired(left)
}

// checkSplits refuses a piece of a record that the right split in its own way.
func (m *merge) checkSplits(left *arrival) error {
	for depth, split := range left.Splits {
		for span := range m.bySplit.Find(split.SourceGUID) {
			right, err := m.right.At(span)
			if err != nil {
				return err
			}
			if depth < len(right.Splits) && right.Splits[depth].SourceGUID == split.SourceGUID && right.Splits[depth].Action != split.Action {
				return actionError{fmt.Errorf("%s and %s each split the same record, so their pieces cannot be paired", split.Action, right.Splits[depth].Action)}
			}
			break // the other pieces are of the same split
		}
	}
	return nil
}

func (m *merge) unpaired(row *arrival) error {
	return m.passBy(Note{Reason: "missing_in_branch"}.about(row))
}

// merged has the identity of the finer row, and the namespaces of both.
func merged(left, right *arrival) *arrival {
	if len(right.Splits) > len(left.Splits) {
		left, right = right, left
	}
	row, content := *left, left.namespaces()
	for _, namespace := range right.namespaces() {
		if content.Get(namespace.Name) == "" {
			content = append(content, namespace)
		}
	}
	row.Content = json.RawMessage(content.String())
	row.AlsoFrom = slices.Concat(left.AlsoFrom, []string{right.TargetID}, right.AlsoFrom)
	row.Lineage = slices.Clip(row.Lineage)
	for _, node := range right.Lineage {
		if !slices.Contains(row.Lineage, node) {
			row.Lineage = append(row.Lineage, node)
		}
	}
	return &row
}
