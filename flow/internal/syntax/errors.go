package syntax

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
)

// A Pos is a place in a source. Both count from 1, columns in code points.
type Pos struct{ Line, Column int }

// At returns p, so that every node that embeds a Pos can give it.
func (p Pos) At() Pos { return p }

// An Error is one mistake in a source.
type Error struct {
	Pos
	Message string
}

// Errors gathers mistakes, up to a limit.
type Errors struct{ list []Error }

// Addf records a mistake, unless one is known at that place.
func (e *Errors) Addf(at Pos, format string, args ...any) {
	if !e.Full() && !slices.ContainsFunc(e.list, func(known Error) bool { return known.Pos == at }) {
		e.list = append(e.list, Error{at, fmt.Sprintf(format, args...)})
	}
}

// Full reports whether further mistakes are dropped.
func (e *Errors) Full() bool { return len(e.list) >= limits.Errors }

// Sorted returns the mistakes in the order of the source.
func (e *Errors) Sorted() []Error {
	slices.SortFunc(e.list, func(a, b Error) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return e.list
}
