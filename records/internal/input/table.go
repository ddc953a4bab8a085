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

// indexName is the name of a first column that has none, as pandas and R write it.
const indexName = "index"

// A row is the cells of a table that begin on one line.
type row struct {
	cells []string
	line  int
	// afterGap says that an empty row comes before it.
	afterGap bool
	// ragged says that it may leave out its last, empty cells.
	ragged bool
}

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

func (r row) filled() int { return count(r.cells, isFilled) }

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
	visit  Visit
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
	if t.header.cells == nil && (len(sample) > 0 || t.HeaderLine > 0) {
		return t.begin(sample)
	}
	return nil
}

func (t *table) begin(sample []row) error {
	if t.HeaderLine > 0 && (len(sample) == 0 || sample[0].line != t.HeaderLine) {
		return t.at(t.HeaderLine, errors.New("--header-line names this line, which is empty"))
	}
	titles, err := t.findHeader(sample)
	if err != nil {
		return err
	}
	t.header, sample = sample[titles], sample[titles+1:]
	seen := map[string]bool{}
	for i, name := range t.header.cells {
		name = strings.TrimSpace(strings.TrimPrefix(name, "\ufeff"))
		if name != "" && seen[name] {
			return t.at(t.header.line, fmt.Errorf("the header has the column %q twice; rename one", name))
		}
		t.header.cells[i], seen[name] = name, true
	}
	if !seen[indexName] && len(sample) > 0 {
		t.nameIndex(sample[0])
	}
	for _, r := range sample {
		if err := t.record(r); err != nil {
			return err
		}
	}
	return nil
}

// nameIndex names a column before the first named one, unless the header
// could be a title of one cell.
func (t *table) nameIndex(below row) {
	at := slices.IndexFunc(t.header.cells, isFilled) - 1
	if at < 0 {
		return
	}
	first := cellAt(below.cells, at)
	if figure.MatchString(first) || isFilled(first) && (t.HeaderLine > 0 || t.header.isWide()) {
		t.header.cells[at] = indexName
	}
}

func (t *table) record(r row) error {
	names := t.header.cells
	if len(r.cells) < t.header.extent() && !r.ragged {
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
			return t.at(r.line, fmt.Errorf("cell %d, %.40q, has no name in the header on line %d; "+
				"name its column, quote a cell that holds a separator, or give the header's line with --header-line",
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
