package input

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// sampleBytes is how much of a file is looked at to find its separator.
const sampleBytes = 256 << 10

// separatorLine is how Excel is told the separator.
var separatorLine = regexp.MustCompile(`^"?sep=([,;|\t])"?\r?\n`)

func (f File) readDelimited(text io.Reader, visit Visit) error {
	buffered := bufio.NewReaderSize(text, sampleBytes)
	sample, _ := buffered.Peek(sampleBytes) // an error comes again with the rows
	if bytes.Contains(sample, []byte("\r")) && !bytes.Contains(sample, []byte("\n")) {
		return f.readDelimited(returnsAsFeeds{buffered}, visit)
	}
	if zero := bytes.IndexByte(sample, 0); zero >= 0 {
		return f.at(1+bytes.Count(sample[:zero], []byte("\n")), errors.New("this has a zero byte, which text does not; save the file as CSV in UTF-8"))
	}
	candidates := ",;\t|"
	if strings.EqualFold(filepath.Ext(f.Path), ".tsv") {
		candidates = "\t,;|"
	}
	declared := separatorLine.FindSubmatch(sample)
	if declared != nil {
		candidates = string(declared[1])
	}
	meter := newMeter(buffered)
	separator := findSeparator(sample, candidates)
	reader := newReader(meter, separator)
	reader.TrimLeadingSpace = separator != '\t' && isSpaced(sampleOf(sample, separator, false))
	if declared != nil {
		_, _ = reader.Read() // it matched above
	}
	return (&table{File: f, visit: visit}).read(func(yield func(row, error) bool) {
		for {
			next := meter.advance(reader.InputOffset())
			cells, err := reader.Read()
			if err != nil {
				if err != io.EOF {
					yield(row{}, f.explainCSV(next, err))
				}
				return
			}
			line, _ := reader.FieldPos(0)
			if !yield(row{cells, line, line > next}, nil) {
				return
			}
		}
	})
}

// returnsAsFeeds reads a file whose lines end with a carriage return alone.
type returnsAsFeeds struct{ io.Reader }

func (r returnsAsFeeds) Read(buffer []byte) (int, error) {
	size, err := r.Reader.Read(buffer)
	copy(buffer, bytes.ReplaceAll(buffer[:size], []byte("\r"), []byte("\n")))
	return size, err
}

func newReader(text io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord = separator, -1
	return reader
}

func (f File) explainCSV(line int, err error) error {
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return f.at(parse.StartLine, fmt.Errorf(`%w; a cell with a quote is itself in quotes, with each " doubled`, parse.Err))
	}
	return f.at(line, err)
}

func sampleOf(text []byte, separator rune, trim bool) (rows []row) {
	reader := newReader(bytes.NewReader(text), separator)
	reader.TrimLeadingSpace = trim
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

// findSeparator returns the candidate that cuts the most rows to one width.
// Of equals, the one with more columns wins.
func findSeparator(sample []byte, candidates string) rune {
	best, bestRows, bestWidth := rune(candidates[0]), 0, 0
	for _, candidate := range candidates {
		rows := sampleOf(sample, candidate, candidate != '\t')
		if count, width := evenRows(rows); count > bestRows || count == bestRows && width > bestWidth {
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
			if counts[cells]++; counts[cells] > count {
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
