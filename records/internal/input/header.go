package input

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// titleRows is how many lines above a doubtful header still pass as titles.
const titleRows = 4

var (
	// usualName matches what columns are often called, and values seldom are.
	usualName = regexp.MustCompile(`(?i)^\s*((\w+[ _])?(id|name|date)|text|title|content|description|comment|review|question|answer|` +
		`url|e-?mail|address|city|country|category|label|tags?|status|value|price|amount)\s*$`)
	// figure matches a number, a date or a time.
	figure   = regexp.MustCompile(`^\PL*\d\PL*$`)
	hasDigit = regexp.MustCompile(`\d`)
	// identifier matches a name as programs write them, and titles are not.
	identifier = regexp.MustCompile(`^\p{Ll}[\p{Ll}\d_]*$`)
	// noValue matches what stands for a missing number.
	noValue = regexp.MustCompile(`(?i)^\s*(#?n[/.]?a\.?|nan|null|none|unknown|missing|tbd|[-–—.?]+)\s*$`)
	// period matches a column's name such as 2024, FY2024 or Q1 2024, or its number.
	period = regexp.MustCompile(`^(\pL+\d? ?\d{4}|\d{1,4})$`)
	// caption matches the first cell of a line such as "Report:,March".
	caption = regexp.MustCompile(`^#\s|:\s*$`)
	// remark matches a line such as "# Source: shop", but not "# of items".
	remark = regexp.MustCompile(`^#(.*:|\W+$)`)
	// titlePart matches a later cell of a title: prose after a comma, or a date.
	titlePart = regexp.MustCompile(`^ +\S|\d{4}|^\PL*\d\PL*$`)
)

func (r row) has(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(r.cells, pattern.MatchString)
}

func (r row) isWide() bool { return r.filled() > 1 }

func (r row) isCaptioned() bool {
	return caption.MatchString(r.cells[0]) && !row{cells: r.cells[1:]}.has(caption)
}

// isWord reports whether a cell would stand out above a column of digits.
func isWord(cell string) bool {
	return isFilled(cell) && !hasDigit.MatchString(cell) && !noValue.MatchString(cell)
}

func count[T any](all []T, holds func(T) bool) (n int) {
	for _, one := range all {
		if holds(one) {
			n++
		}
	}
	return n
}

func most(rows []row, holds func(row) bool) bool { return 2*count(rows, holds) > len(rows) }

// headerSigns counts two signs that the first row is a header: a usual name,
// and a word above a column of digits. A row with a figure has neither.
func headerSigns(rows []row) (signs int) {
	if rows[0].has(figure) {
		return 0
	}
	if rows[0].has(usualName) {
		signs++
	}
	for i, name := range rows[0].cells {
		if isWord(name) && most(rows[1:], func(r row) bool { return hasDigit.MatchString(cellAt(r.cells, i)) }) {
			return signs + 1
		}
	}
	return signs
}

// findHeader returns the header's index among the first rows that are not
// empty. It passes over titles, and stops where they could be data.
func (f File) findHeader(sample []row) (int, error) {
	if f.HeaderLine > 0 {
		return 0, nil
	}
	if len(sample) > 1 && !sample[0].isWide() && remark.MatchString(sample[0].cells[0]) {
		header, err := f.findHeader(sample[1:])
		return header + 1, err
	}
	var header, rival int
	if first := slices.IndexFunc(sample, row.isWide); first < 0 {
		rival = rivalInOneColumn(sample)
	} else if header, rival = belowWideTitles(sample[first:]); header > 0 || rival > 0 {
		header, rival = first+header, first+max(header, rival)
		if first > titleRows {
			header = 0
		}
	} else if first > 0 {
		header, rival = belowNarrowTitles(sample, first)
	}
	if rival > header {
		upper, lower := sample[header].line, sample[rival].line
		return 0, f.at(upper, fmt.Errorf("this could be a title above a header on line %d, or the header itself; "+
			"remove the title, or choose with --header-line %[1]d or --header-line %d", lower, upper))
	}
	return header, nil
}

// rivalInOneColumn returns a later row that could be the header, or 0.
func rivalInOneColumn(sample []row) int {
	plain := !sample[0].has(usualName) && !sample[0].has(identifier)
	for i := 1; i <= titleRows && i < len(sample)-1; i++ {
		r, below := sample[i], sample[i+1:]
		setApart := r.afterGap && !below[0].afterGap
		aboveFigures := slices.ContainsFunc(r.cells, isWord) && count(below, func(r row) bool { return r.has(figure) }) == len(below)
		if r.has(usualName) && (plain || setApart) || i == 1 && plain && (setApart && !r.has(figure) || aboveFigures) {
			return i
		}
	}
	return 0
}

// belowNarrowTitles takes the rows of one cell above sample[first] for titles,
// unless they could begin a single column. A later rival means doubt.
func belowNarrowTitles(sample []row, first int) (header, rival int) {
	above, wide, signs := sample[first-1], sample[first], headerSigns(sample[first:])
	dense := most(sample[first:], row.isWide)
	prose := !wide.afterGap && slices.ContainsFunc(wide.cells[1:], func(cell string) bool { return strings.HasPrefix(cell, " ") })
	// Spreadsheets keep columns apart, and so does a gap. Otherwise the separator could be part of a value.
	columns := wide.afterGap || above.ragged || len(above.cells) > 1
	titles := !prose && !sample[0].has(usualName) && (first == 1 || first <= titleRows && len(sample) > first+1)
	switch {
	case signs == 2:
		return first, 0
	case !wide.afterGap && above.extent() >= wide.extent() && !wide.has(usualName):
		return first - 1, 0 // a header that names only its last column
	case titles && signs == 1 && (dense || wide.afterGap || columns && first == 1),
		titles && columns && dense && len(sample) > first+1 && !figure.MatchString(wide.cells[0]) && (first == 1 || wide.filled() > 2):
		return first, 0
	case dense:
		return 0, first
	}
	return 0, 0 // one column; its stray cells are refused with their lines
}

// belowWideTitles looks for a better header than rows[0], which has several
// cells: in the next row, and after each gap. A later rival means doubt.
func belowWideTitles(rows []row) (header, rival int) {
	top := rows[0]
	periods := count(top.cells[1:], period.MatchString) > 1
	titled := top.isCaptioned() || !periods && row{cells: top.cells[1:]}.has(titlePart)
	named := count(top.cells, identifier.MatchString) == top.filled()
	if top.has(usualName) && !top.isCaptioned() && !top.has(figure) {
		return 0, 0
	}
	for i := 1; i < len(rows)-1; i++ {
		r := rows[i]
		if i > 1 && !r.afterGap && !rows[i-1].isCaptioned() || !r.isWide() || r.has(figure) || r.isCaptioned() {
			continue
		}
		signs := headerSigns(rows[i:])
		wider := r.filled() > top.filled() && most(rows[i+1:], func(r row) bool { return r.filled() > top.filled() })
		// Rows of several cells, one below the other, are a table.
		alone := i == 1 || titled && signs > 0 && i <= titleRows &&
			!slices.ContainsFunc(rows[1:i], func(r row) bool { return r.isWide() && !r.isCaptioned() })
		switch {
		case named && !r.afterGap && !wider:
		case alone && (signs == 2 && (titled && !top.has(integer) || wider) || r.afterGap && (wider && (titled || signs > 0) || titled && r.has(usualName))):
			return i, 0
		case signs == 2 || wider && (signs > 0 || r.afterGap) || i == 1 && titled && (signs > 0 || r.afterGap && !rows[2].afterGap):
			return 0, i
		}
	}
	return 0, 0
}
