package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/transform"
)

// sampleBytes is how much of a file is looked at to find its separator.
const sampleBytes = 256 << 10

// noSeparator leaves each line whole.
const noSeparator = '\x1f'

// separatorLine is how Excel is told the separator.
var separatorLine = regexp.MustCompile(`^"?sep=([,;|\t])"?\n`)

// A dialect is the way in which one CSV or TSV file is written.
type dialect struct {
	separator rune
	// skip is how many lines come before the table.
	skip int
	// spaced says that a space follows each separator.
	spaced bool
	// unquoted says that a quote is a character like any other.
	unquoted bool
}

func (f File) findDialect() (dialect, error) {
	d := dialect{separator: ',', skip: max(f.HeaderLine-1, 0)}
	sample, err := f.sample(0)
	if err != nil {
		return d, err
	}
	if zero := bytes.IndexByte(sample, 0); zero >= 0 {
		return d, f.at(1+bytes.Count(sample[:zero], []byte("\n")),
			errors.New("this has a zero byte, which text does not; save the file as CSV in UTF-8, or give --encoding utf-16le if it is that"))
	}
	// Of equals the first wins. A comma is the likeliest to be part of a value.
	candidates := "\t;|,"
	if strings.EqualFold(filepath.Ext(f.Path), ".tsv") {
		d.separator = '\t'
	}
	// Below a lone name such as "text", other signs are part of the values.
	if first, _, _ := bytes.Cut(sample, []byte("\n")); d.skip == 0 && identifier.Match(first) && usualName.Match(first) {
		candidates = string(d.separator)
	}
	if declared := separatorLine.FindSubmatch(sample); declared != nil {
		candidates, d.separator, d.skip = string(declared[1]), rune(declared[1][0]), max(d.skip, 1)
	}
	if sample, err = f.sample(d.skip); err != nil {
		return d, err
	}
	if f.HeaderLine > 0 {
		if candidates = separatorsOfHeader(sample, candidates); candidates == "" {
			d.separator = noSeparator
		}
	}
	d.separator = findSeparator(sample, candidates, d.separator)
	if d.separator == '\t' {
		d.unquoted, err = f.isUnquoted(d)
	} else {
		d.spaced = isSpaced(sampleOf(sample, d.separator, false))
	}
	return d, err
}

// sample returns the start of the file, with its first skip lines empty.
func (f File) sample(skip int) (sample []byte, _ error) {
	err := f.withText(func(text io.Reader) (err error) {
		lines := transform.NewReader(text, &lineEnds{dialect: dialect{skip: skip, unquoted: true}})
		sample, err = io.ReadAll(io.LimitReader(lines, sampleBytes))
		return err
	})
	return sample, err
}

// isUnquoted reads a whole TSV file for a sign that its writer did not quote, as most
// do not: a quote that breaks the rules, or a pair of them that would swallow rows.
func (f File) isUnquoted(d dialect) (unquoted bool, _ error) {
	err := f.withText(func(text io.Reader) error {
		scanner, width := d.newScanner(text), 0
		for !unquoted {
			cells, err := scanner.next()
			if err != nil { // any other error comes again with the rows
				unquoted = errors.Is(err, csv.ErrQuote) || errors.Is(err, csv.ErrBareQuote) || errors.Is(err, errTooLarge)
				return nil
			}
			unquoted = areRows(scanner.text(), width)
			width = max(width, len(cells))
		}
		return nil
	})
	return unquoted, err
}

// areRows reports whether text is several lines, of which the first and the last
// are each as wide as the table.
func areRows(text []byte, width int) bool {
	first, last := bytes.IndexByte(text, '\n'), bytes.LastIndexByte(text, '\n')
	isRow := func(line []byte) bool { return bytes.Count(line, []byte("\t"))+1 >= width }
	return width > 1 && first >= 0 && isRow(text[:first]) && isRow(text[last:])
}

func sampleOf(text []byte, separator rune, trim bool) (rows []row) {
	reader := newReader(bytes.NewReader(text), separator)
	reader.TrimLeadingSpace = trim
	reader.LazyQuotes = separator == '\t'
	for len(rows) < sampleRows {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		rows = append(rows, row{cells: cells})
	}
	return rows
}

// isSpaced reports whether a space follows each separator of the header, which
// is the first of the widest rows. Below a title, that looks like prose instead.
func isSpaced(rows []row) bool {
	if len(rows) == 0 {
		return false
	}
	header := slices.MaxFunc(rows, func(a, b row) int { return a.filled() - b.filled() })
	return len(rows[0].cells) > 1 && !slices.ContainsFunc(header.cells[1:], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
}

// separatorsOfHeader returns the candidates that cut the first row.
func separatorsOfHeader(sample []byte, candidates string) string {
	return strings.Map(func(candidate rune) rune {
		if rows := sampleOf(sample, candidate, candidate != '\t'); len(rows) > 0 && len(rows[0].cells) > 1 {
			return candidate
		}
		return -1
	}, candidates)
}

// findSeparator returns the candidate that cuts the most rows to one width, or
// else fallback. Of equals that fit every row the first wins, and of others the widest.
func findSeparator(sample []byte, candidates string, fallback rune) rune {
	best, bestRows, bestWidth := fallback, 0, 0
	for _, candidate := range candidates {
		rows := sampleOf(sample, candidate, candidate != '\t')
		if count, width := evenRows(rows); count > bestRows || count == bestRows && width > bestWidth && (count == 1 || count < len(rows)) {
			best, bestRows, bestWidth = candidate, count, width
		}
	}
	return best
}

// evenRows returns the most rows that share one width of several cells. It
// finds none where a sign merely occurs in some values of a single column.
func evenRows(rows []row) (count, width int) {
	counts := map[int]int{}
	for _, r := range rows {
		if cells := len(r.cells); cells > 1 {
			counts[cells]++
			if counts[cells] > count {
				count, width = counts[cells], cells
			}
		}
	}
	first := slices.IndexFunc(rows, func(r row) bool { return len(r.cells) > 1 })
	if first > 0 && (count == 1 || 2*count <= len(rows)-first) {
		return 0, 0
	}
	return count, width
}
