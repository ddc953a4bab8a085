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
		return f.at(1, errors.New("the lines end with a carriage return alone; save the file as CSV UTF-8"))
	}
	if bytes.Contains(sample, []byte{0}) {
		return f.at(1, errNotUTF8)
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
	reader := newReader(meter, findSeparator(sample, candidates))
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

// findSeparator returns the candidate that cuts the most rows to one width.
// Of equals, the one with more columns wins.
func findSeparator(sample []byte, candidates string) rune {
	best, bestRows, bestWidth := rune(candidates[0]), 0, 0
	for _, candidate := range candidates {
		var rows []row
		for reader := newReader(bytes.NewReader(sample), candidate); len(rows) < sampleRows; {
			cells, err := reader.Read()
			if err != nil {
				break
			}
			rows = append(rows, row{cells: cells})
		}
		if count, width := evenRows(rows); count > bestRows || count == bestRows && width > bestWidth {
			best, bestRows, bestWidth = candidate, count, width
		}
	}
	return best
}

// evenRows returns the most rows that share one width of several cells.
func evenRows(rows []row) (count, width int) {
	counts := map[int]int{}
	for _, r := range rows {
		if cells := len(r.cells); cells > 1 {
			if counts[cells]++; counts[cells] > count {
				count, width = counts[cells], cells
			}
		}
	}
	return count, width
}
