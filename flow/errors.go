package flow

import (
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Diagnostic is one mistake in a source.
type Diagnostic struct {
	File string `json:"file"`
	// Line and Column count from 1, columns in code points.
	Line   int `json:"line"`
	Column int `json:"column"`
	// Message says what is wrong and, where it can, what was meant.
	Message string `json:"message"`
	// Excerpt is the source line, and under it a line with "^" at the column.
	Excerpt string `json:"excerpt"`
}

// String returns "FILE:LINE:COL: message".
func (d Diagnostic) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", d.File, d.Line, d.Column, d.Message)
}

// A CompileError lists the mistakes in a source, in order, up to 100. Its code
// is INVALID_ARGUMENT.
type CompileError struct{ Diagnostics []Diagnostic }

// Error returns a line for each diagnostic.
func (e *CompileError) Error() string {
	lines := make([]string, len(e.Diagnostics))
	for i, d := range e.Diagnostics {
		lines[i] = d.String()
	}
	return strings.Join(lines, "\n")
}

// Unwrap gives the error its code.
func (e *CompileError) Unwrap() error { return mesh.Errorf(mesh.InvalidArgument, "%s", e.Error()) }

// report returns nil if there are no errors.
func (p *Program) report(errors *syntax.Errors) error {
	found := errors.Sorted()
	if len(found) == 0 {
		return nil
	}
	lines, failure := strings.Split(p.source, "\n"), new(CompileError)
	for _, e := range found {
		failure.Diagnostics = append(failure.Diagnostics,
			Diagnostic{p.filename, e.Line, e.Column, e.Message, excerpt(lines[e.Line-1], e.Column)})
	}
	return failure
}

// excerpt shows the part of a line that is around a column.
func excerpt(line string, column int) string {
	const reach = 100
	text := []rune(line)
	at := min(column-1, len(text))
	from := max(0, at-reach)
	margin := strings.Map(func(r rune) rune {
		if r == '\t' {
			return r
		}
		return ' '
	}, string(text[from:at]))
	return string(text[from:min(len(text), at+reach)]) + "\n" + margin + "^"
}
