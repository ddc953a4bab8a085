package input

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/transform"
)

func (f File) readDelimited(visit Visit) error {
	d, err := f.findDialect()
	if err != nil {
		return err
	}
	return f.withText(func(text io.Reader) error {
		t := &table{File: f, visit: visit, exactCells: d.separator == '\t'}
		if d.unquoted {
			return t.read(f.unquotedRows(d, text))
		}
		return t.read(f.quotedRows(d, text))
	})
}

func (f File) unquotedRows(d dialect, text io.Reader) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(text, &lineEnds{dialect: d}))
		lines.Buffer(nil, RecordBytes)
		line := 1
		for ; lines.Scan(); line++ {
			r := row{cells: strings.Split(lines.Text(), "\t"), line: line}
			if slices.ContainsFunc(r.cells, func(cell string) bool { return strings.HasPrefix(cell, `"`) }) {
				f.warn(line, "a quote that begins a cell is part of its text, since the file does not follow the rules of quoting")
			}
			if !yield(r, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(row{}, f.explainCSV(line, err))
		}
	}
}

func (f File) quotedRows(d dialect, text io.Reader) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for scanner := d.newScanner(text); ; {
			cells, err := scanner.next()
			if errors.Is(err, csv.ErrBareQuote) {
				if cells = d.cutLeniently(scanner.text()); cells != nil {
					f.warn(scanner.line(), "a quote inside a cell is part of its text")
					err = nil
				}
			}
			if err != nil {
				if err != io.EOF {
					yield(row{}, f.explainCSV(scanner.line(), err))
				}
				return
			}
			if d.separator == '\t' && len(cells) == 1 && strings.Contains(cells[0], "\n") {
				f.warn(scanner.line(), "the lines between two quotes are one cell")
			}
			if !yield(row{cells: cells, line: scanner.line(), afterGap: scanner.line() > scanner.meter.line}, nil) {
				return
			}
		}
	}
}

// cutLeniently returns the cells of a row with a quote inside a cell, as in `5" nails`.
// It returns nil if a quote could have been meant to begin one.
func (d dialect) cutLeniently(text []byte) []string {
	reader := newReader(strings.NewReader(string(text)+"\n"), d.separator)
	reader.TrimLeadingSpace, reader.LazyQuotes = d.spaced, true
	cells, err := reader.Read()
	isOpen := func(cell string) bool {
		return strings.HasSuffix(cell, "\n") || strings.HasPrefix(strings.TrimSpace(cell), `"`)
	}
	if err != nil || slices.ContainsFunc(cells, isOpen) {
		return nil
	}
	return cells
}

// A scanner reads rows of cells, and keeps the text of the last one.
type scanner struct {
	reader *csv.Reader
	meter  *meter
}

func (d dialect) newScanner(text io.Reader) scanner {
	meter := newMeter(transform.NewReader(text, &lineEnds{dialect: d}))
	reader := newReader(meter, d.separator)
	reader.TrimLeadingSpace = d.spaced
	return scanner{reader, meter}
}

func (s scanner) next() ([]string, error) {
	s.meter.advance(s.reader.InputOffset())
	return s.reader.Read()
}

func (s scanner) text() []byte {
	return bytes.Trim(s.meter.unread[:s.reader.InputOffset()-s.meter.offset], "\n")
}

// line is the one on which the last row began, below any empty lines.
func (s scanner) line() int {
	return s.meter.line + len(s.meter.unread) - len(bytes.TrimLeft(s.meter.unread, "\n"))
}

// lineEnds turns CR, CR LF and CR CR LF into LF between rows, keeps them inside quoted
// cells, and empties the lines that its dialect skips.
type lineEnds struct {
	transform.NopResetter
	dialect
	// inQuotes says that a quoted cell is open, and inText that a quote would open none.
	inQuotes, inText bool
}

func (l *lineEnds) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for ; read < len(src); read++ {
		next, rest := src[read], src[read+1:]
		switch {
		case written+2 > len(dst):
			return written, read, transform.ErrShortDst
		case next != '\r':
		case len(rest) < 2 && !atEOF:
			return written, read, transform.ErrShortSrc
		case l.inQuotes:
			if bytes.HasPrefix(rest, []byte("\n")) { // csv.Reader drops one CR before each LF
				dst[written] = '\r'
				written++
			}
		case bytes.HasPrefix(rest, []byte("\n")) || bytes.HasPrefix(rest, []byte("\r\n")):
			continue
		default:
			next = '\n'
		}
		if l.skip > 0 && next != '\n' {
			continue
		}
		l.pass(next)
		dst[written] = next
		written++
	}
	return written, read, nil
}

func (l *lineEnds) pass(next byte) {
	switch {
	case l.skip > 0:
		l.skip--
	case next == '"' && !l.inText && !l.unquoted:
		l.inQuotes = !l.inQuotes
	case l.inQuotes || next == ' ' && l.spaced:
	default:
		l.inText = next != '\n' && rune(next) != l.separator
	}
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
	if errors.Is(err, bufio.ErrTooLong) {
		err = errTooLarge
	}
	return f.at(line, err)
}
