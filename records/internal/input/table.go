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
	visit Visit
	// exactCells says that a cell too many cannot come of a separator inside a value.
	exactCells bool
	header     row
	// taken holds the names of the columns.
	taken map[string]bool
	// footer is the line of the last row so far, if that looks like one and has had no warning.
	footer int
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
			sample = append(sample, r)
			if len(sample) == sampleRows {
				err = t.begin(sample)
			}
		}
		if err != nil {
			return err
		}
	}
	if t.header.cells == nil && (len(sample) > 0 || t.HeaderLine > 0) {
		if err := t.begin(sample); err != nil {
			return err
		}
	}
	if t.footer > 0 {
		t.warn(t.footer, "a last row with one filled cell, such as a footer, is a record like any other")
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
	if err := t.checkText(t.header); err != nil {
		return err
	}
	t.nameColumns()
	if !t.taken[indexName] && len(sample) > 0 {
		t.nameIndex(sample[0])
	}
	// A line that leaves half of a table without names is more likely its title.
	isHalfNamed := func(r row) bool { return t.unnamedCells(r) >= t.header.filled() }
	if t.HeaderLine == 0 && most(sample, isHalfNamed) {
		r := sample[slices.IndexFunc(sample, isHalfNamed)]
		return t.refuseCell(r, t.firstUnnamed(r))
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

// nameColumns trims the names of the header, and numbers those that repeat.
func (t *table) nameColumns() {
	names := t.header.cells
	t.taken = map[string]bool{}
	for i, name := range names {
		names[i] = strings.TrimSpace(strings.TrimPrefix(name, "\ufeff"))
		t.taken[names[i]] = true
	}
	uses := map[string]int{}
	for i, name := range names {
		uses[name]++
		if name != "" && uses[name] > 1 {
			names[i] = t.freeName(name, uses[name])
			t.taken[names[i]] = true
		}
	}
	if len(t.taken) > len(uses) {
		t.warn(t.header.line, "a column whose name repeats has a number after it, as in phone_2")
	}
}

func (t *table) freeName(stem string, number int) string {
	name := fmt.Sprint(stem, "_", number)
	for t.taken[name] {
		name += "_"
	}
	return name
}

func (t *table) isUnnamed(r row, i int) bool {
	return cellAt(t.header.cells, i) == "" && isFilled(r.cells[i])
}

func (t *table) unnamedCells(r row) (n int) {
	for i := range r.cells {
		if t.isUnnamed(r, i) {
			n++
		}
	}
	return n
}

func (t *table) firstUnnamed(r row) (i int) {
	for !t.isUnnamed(r, i) {
		i++
	}
	return i
}

func (t *table) refuseCell(r row, i int) error {
	return t.at(r.line, fmt.Errorf("cell %d, %.40q, has no name in the header on line %d; "+
		"name its column, quote a cell that holds a separator, or give the header's line with --header-line",
		i+1, r.cells[i], t.header.line))
}

func (t *table) checkText(r row) error {
	if slices.ContainsFunc(r.cells, func(cell string) bool { return !utf8.ValidString(cell) }) {
		return t.at(r.line, errNotUTF8)
	}
	return nil
}

func (t *table) record(r row) error {
	if err := t.checkText(r); err != nil {
		return err
	}
	names, end := t.header.cells, t.header.extent()
	// A spreadsheet pads the header above a note. Without that, or a gap before the
	// cell, a separator inside a value may have moved the rest of the row.
	if !t.exactCells && len(r.cells) > len(names) && isFilled(r.cells[end]) {
		return t.refuseCell(r, end)
	}
	t.footer = 0
	if len(r.cells) < end && !r.ragged {
		t.warn(r.line, "a row with too few cells, such as a footer, is a record whose last fields are empty")
	} else if t.header.isWide() && !r.isWide() {
		t.footer = r.line
	}
	fields := make(object.Object, 0, len(names))
	for i := range max(len(names), len(r.cells)) {
		name, cell := cellAt(names, i), cellAt(r.cells, i)
		if name == "" && isFilled(cell) {
			name = t.freeName("column", i+1)
		}
		if name != "" {
			fields = append(fields, object.Field{Name: name, Value: object.Quote(cell)})
		}
	}
	if t.unnamedCells(r) > 0 {
		t.warn(r.line, "a cell with no name in the header is kept under its number, as in column_5")
	}
	return t.visit(fields.String(), r.line)
}

func cellAt(cells []string, i int) string {
	if i < len(cells) {
		return cells[i]
	}
	return ""
}
