package job

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// parallelReads is how many records a list fetches at once.
	parallelReads = 8
	// A list asks a ledger for at least fewestAsked calls, so that it passes quickly
	// over those that are gone, and for at most MostAsked.
	fewestAsked, MostAsked = 32, 1000
)

// A Pager is [Ledger.Page], of this process or of another.
type Pager func(context.Context, ledger.Query) ([]uint64, error)

// A Listed is a call, and the sequence at which a list has it.
type Listed struct {
	*Call
	Sequence uint64
}

type visibleKey struct{}

// WithVisible returns a context in which lists have only the calls of the actions
// that visible accepts. Their pages are full all the same.
func WithVisible(ctx context.Context, visible func(action string) bool) context.Context {
	return context.WithValue(ctx, visibleKey{}, visible)
}

// List returns the calls that q selects, the one that changed last first. It takes
// only their sequences from pager, and checks each against its record.
func (s *Store) List(ctx context.Context, q ledger.Query, pager Pager) (calls []Listed, _ error) {
	visible, _ := ctx.Value(visibleKey{}).(func(string) bool)
	for wanted := q.Limit; len(calls) < wanted; {
		q.Limit = min(max(wanted-len(calls), fewestAsked), MostAsked)
		sequences, err := pager(ctx, q)
		if err != nil {
			return nil, err
		}
		last := len(sequences) < q.Limit
		for len(sequences) > 0 && len(calls) < wanted {
			some := sequences[:min(len(sequences), wanted-len(calls))]
			sequences, q.Before = sequences[len(some):], some[len(some)-1]
			found, err := s.readListed(ctx, some, q)
			if err != nil {
				return nil, err
			}
			for _, c := range found {
				if visible == nil || visible(c.Action) {
					calls = append(calls, c)
				} else if !slices.Contains(q.Except, c.Action) {
					q.Except = append(q.Except, c.Action)
				}
			}
		}
		if last {
			break
		}
	}
	return calls, nil
}

// readListed returns the calls at sequences, but for those that are gone or that q no longer selects.
func (s *Store) readListed(ctx context.Context, sequences []uint64, q ledger.Query) ([]Listed, error) {
	calls := make([]Listed, len(sequences))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, sequence := range sequences {
		group.Go(func() error {
			c, err := s.callOfRecord(ctx, sequence)
			if err == nil && !c.State.Final() {
				c, err = s.Status(ctx, c.ID)
			}
			if err == errAbsent || mesh.CodeOf(err) == mesh.NotFound {
				return nil
			}
			if err == nil && q.Selects(changeOf(c.ID, record{label: label{Call: c.Summary}})) {
				c.dropResult()
				calls[i] = Listed{c, sequence}
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(calls, func(c Listed) bool { return c.Call == nil }), err
}

// dropResult keeps only the error of a finished call's last record, which may be large.
func (c *Call) dropResult() {
	if c.State.Final() {
		c.failure, c.last.body = c.Err(), nil
	}
}

// callOfRecord asks the stream's leader for a call as of the record at sequence.
func (s *Store) callOfRecord(ctx context.Context, sequence uint64) (*Call, error) {
	r, err := s.get(ctx, getRequest{From: sequence})
	if r.subject == "" {
		return nil, err
	}
	id, isLog := strings.CutPrefix(r.subject, s.logOf(""))
	if !isLog || err == nil && r.Call.State == "" {
		return nil, errAbsent
	}
	return s.callAt(id, r), err
}
