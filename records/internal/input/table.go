package input

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// sampleRows is how many rows are looked at to find the header.
const sampleRows = 50

// A row is the cells of a table that begin on one line.
type row struct {
	cells []string
	line  int
	// afterGap says that an empty row comes before it.
	afterGap bool
}

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

func (r row) filled() (count int) {
	for _, cell := range r.cells {
		if isFilled(cell) {
			count++
		}
	}
	return count
}

// extent is the number of cells up to the last one that is filled.
func (r row) extent() int {
	end := len(r.cells)
	for end > 0 && !isFilled(r.cells[end-1]) {
		end--
	}
	return end
}

// A table turns rows into records under the names of its header.
type table struct {
	File
	visit Visit
	// ragged says that a row may leave out its last, empty cells.
	ragged bool
	header row
}

func (t *table) read(rows iter.Seq2[row, error]) error {
	var sample []row
	gap := false
	for r, err := range rows {
		switch {
		case err != nil:
		case r.filled() == 0:
			gap = true
		case t.header.cells != nil:
			err = t.record(r)
		default:
			r.afterGap, gap = r.afterGap || gap, false
			if sample = append(sample, r); len(sample) == sampleRows {
				err = t.begin(sample)
			}
		}
		if err != nil {
			return err
		}
	}
	if t.header.cells == nil && len(sample) > 0 {
		return t.begin(sample)
	}
	return nil
}

func (t *table) begin(sample []row) error {
	titles := countTitles(sample)
	t.header, sample = sample[titles], sample[titles+1:]
	if t.header.extent() == 1 && len(sample) > 1 && sample[0].afterGap && !sample[1].afterGap {
		return t.at(t.header.line, errors.New("this could be a title or the header of the only column; remove the title or the empty row below it"))
	}
	if titles > 0 && !t.header.afterGap && slices.ContainsFunc(t.header.cells[1:], func(cell string) bool { return strings.HasPrefix(cell, " ") }) {
		return t.at(t.header.line, errors.New("this could be a header below a title, or a value of the only column; put an empty row below a title, or the values in quotes"))
	}
	seen := map[string]bool{}
	for i, name := range t.header.cells {
		name = strings.TrimSpace(name)
		if name != "" && seen[name] {
			return t.at(t.header.line, fmt.Errorf("the header has the column %q twice; rename one", name))
		}
		t.header.cells[i], seen[name] = name, true
	}
	for _, r := range sample {
		if err := t.record(r); err != nil {
			return err
		}
	}
	return nil
}

// countTitles returns how many rows lie above the header. In a table of several
// columns they are those with one cell, and narrow ones that a gap sets apart.
func countTitles(sample []row) int {
	first := slices.IndexFunc(sample, func(r row) bool { return r.filled() > 1 })
	if first < 0 {
		return 0
	}
	below := sample[first:]
	wide := len(slices.DeleteFunc(slices.Clone(below), func(r row) bool { return r.extent() < 2 && len(r.cells) < 2 }))
	if first > 0 && (len(below) == 1 && !below[0].afterGap || 2*wide <= len(below)) {
		return 0 // one column, and a stray separator
	}
	if first > 0 && !below[0].afterGap && sample[first-1].extent() >= below[0].extent() {
		return first - 1 // a header that names only its last column
	}
	widest := 0
	for i := first; i < len(sample)-1; i++ {
		widest = max(widest, sample[i].extent())
		if next := sample[i+1]; next.afterGap && next.filled() > widest {
			return i + 1
		}
	}
	return first
}

func (t *table) record(r row) error {
	names := t.header.cells
	if len(r.cells) < t.header.extent() && !t.ragged {
		return t.at(r.line, fmt.Errorf("the row has %d of the %d cells that the header on line %d names", len(r.cells), t.header.extent(), t.header.line))
	}
	if slices.ContainsFunc(r.cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
		return t.at(r.line, errNotUTF8)
	}
	fields := make(object.Object, 0, len(names))
	for i := range max(len(names), len(r.cells)) {
		name, cell := cellAt(names, i), cellAt(r.cells, i)
		if name != "" {
			fields = append(fields, object.Field{Name: name, Value: object.Quote(cell)})
		} else if isFilled(cell) {
			return t.at(r.line, fmt.Errorf("cell %d, %.40q, has no name in the header on line %d; name its column, or quote a cell that holds a separator",
				i+1, cell, t.header.line))
		}
	}
	return t.visit(fields.String(), r.line)
}

func cellAt(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}
