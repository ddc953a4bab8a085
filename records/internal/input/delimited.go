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

	"golang.org/x/text/transform"
)

// sampleBytes is how much of a file is looked at to find its separator.
const sampleBytes = 256 << 10

// noSeparator leaves each line whole.
const noSeparator = '\x1f'

// separatorLine is how Excel is told the separator.
var separatorLine = regexp.MustCompile(`^"?sep=([,;|\t])"?\n`)

func (f File) readDelimited(text io.Reader, visit Visit) error {
	buffered := bufio.NewReaderSize(transform.NewReader(text, lineEnds{}), sampleBytes)
	sample, _ := buffered.Peek(sampleBytes) // an error comes again with the rows
	if zero := bytes.IndexByte(sample, 0); zero >= 0 {
		return f.at(1+bytes.Count(sample[:zero], []byte("\n")), errors.New("this has a zero byte, which text does not; save the file as CSV in UTF-8"))
	}
	// Of equals the first wins. A comma is the likeliest to be part of a value.
	candidates, separator, skip := "\t;|,", ',', max(f.HeaderLine-1, 0)
	if strings.EqualFold(filepath.Ext(f.Path), ".tsv") {
		separator = '\t'
	}
	// Below a lone name such as "text", other signs are part of the values.
	if first, _, _ := bytes.Cut(sample, []byte("\n")); skip == 0 && identifier.Match(first) && usualName.Match(first) {
		candidates = string(separator)
	}
	if declared := separatorLine.FindSubmatch(sample); declared != nil {
		candidates, separator, skip = string(declared[1]), rune(declared[1][0]), max(skip, 1)
	}
	skipped := skipLines(buffered, skip)
	sample, _ = buffered.Peek(sampleBytes)
	if f.HeaderLine > 0 {
		if candidates = separatorsOfHeader(sample, candidates); candidates == "" {
			separator = noSeparator
		}
	}
	separator = findSeparator(sample, candidates, separator)
	meter := newMeter(io.MultiReader(strings.NewReader(strings.Repeat("\n", skipped)), buffered))
	reader := newReader(meter, separator)
	reader.TrimLeadingSpace = separator != '\t' && isSpaced(sampleOf(sample, separator, false))
	return (&table{File: f, visit: visit}).read(func(yield func(row, error) bool) {
		for {
			next := meter.advance(reader.InputOffset())
			cells, err := reader.Read()
			if separator == '\t' && errors.Is(err, csv.ErrBareQuote) {
				cells, err = splitUnquoted(string(meter.unread[:reader.InputOffset()-meter.offset]), err)
			}
			if err != nil {
				if err != io.EOF {
					yield(row{}, f.explainCSV(next, err))
				}
				return
			}
			line := next + len(meter.unread) - len(bytes.TrimLeft(meter.unread, "\n"))
			if !yield(row{cells: cells, line: line, afterGap: line > next}, nil) {
				return
			}
		}
	})
}

// splitUnquoted cuts a line at its tabs, since most programs do not quote TSV.
// If a cell begins with a quote, it returns otherwise.
func splitUnquoted(line string, otherwise error) ([]string, error) {
	if line = strings.Trim(line, "\n"); strings.Contains("\t"+line, "\t\"") {
		return nil, otherwise
	}
	return strings.Split(line, "\t"), nil
}

// lineEnds turns CR, CR LF and CR CR LF into LF.
type lineEnds struct{ transform.NopResetter }

func (lineEnds) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for ; read < len(src); read++ {
		next, rest := src[read], src[read+1:]
		switch {
		case written == len(dst):
			return written, read, transform.ErrShortDst
		case next != '\r':
		case len(rest) < 2 && !atEOF:
			return written, read, transform.ErrShortSrc
		case bytes.HasPrefix(rest, []byte("\n")) || bytes.HasPrefix(rest, []byte("\r\n")):
			continue
		default:
			next = '\n'
		}
		dst[written] = next
		written++
	}
	return written, read, nil
}

// skipLines passes over up to limit lines, and returns how many there were.
func skipLines(text *bufio.Reader, limit int) (lines int) {
	for lines < limit {
		if _, err := text.ReadSlice('\n'); err == nil {
			lines++
		} else if err != bufio.ErrBufferFull {
			break // the error comes again with the rows
		}
	}
	return lines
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
