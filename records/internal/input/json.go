package input

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// readJSON reads an array of objects, or objects one after another.
func (f File) readJSON(text io.Reader, visit Visit) error {
	meter := newMeter(text)
	decoder := json.NewDecoder(meter)
	decoder.More() // reads up to the first value
	if bytes.HasPrefix(bytes.TrimSpace(meter.unread), []byte("{")) {
		return f.readObjects(meter, decoder, visit)
	}
	return f.readArray(meter, decoder, visit)
}

func (f File) readObjects(meter *meter, decoder *json.Decoder, visit Visit) error {
	records, last := 0, 0
	err := f.readValues(meter, decoder, func(record string, line int) error {
		records++
		last = line
		return visit(record, line)
	})
	if err != nil {
		return err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return f.notJSON(meter, decoder, err)
	}
	if records == 1 {
		f.warn(last, "a file that holds one object is one record")
	}
	return nil
}

// readValues reads up to the end of the array or of the file.
func (f File) readValues(meter *meter, decoder *json.Decoder, visit Visit) error {
	for decoder.More() {
		var record json.RawMessage
		if err := decoder.Decode(&record); err != nil {
			return f.notJSON(meter, decoder, err)
		}
		if err := f.visitJSON(record, meter.advance(decoder.InputOffset()-int64(len(record))), visit); err != nil {
			return err
		}
		meter.advance(decoder.InputOffset())
	}
	return nil
}

func (f File) readArray(meter *meter, decoder *json.Decoder, visit Visit) error {
	if opening, err := decoder.Token(); err != nil {
		return f.notJSON(meter, decoder, err)
	} else if opening != json.Delim('[') {
		return f.at(meter.advance(decoder.InputOffset()), errors.New("a .json input holds objects, or an array of them"))
	}
	if err := f.readValues(meter, decoder, visit); err != nil {
		return err
	}
	if _, err := decoder.Token(); err != nil {
		return f.notJSON(meter, decoder, err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return f.at(meter.advance(decoder.InputOffset()), errors.New("more follows the end of the array"))
	}
	return nil
}

// notJSON parses the failed value again, since a decoder's offsets leave out
// what its tokens took.
func (f File) notJSON(meter *meter, decoder *json.Decoder, err error) error {
	meter.advance(decoder.InputOffset())
	switch syntax, isSyntax := errors.AsType[*json.SyntaxError](json.Unmarshal(meter.unread, new(json.RawMessage))); {
	case errors.Is(err, errTooLarge):
		return f.at(meter.line, err)
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		err = errors.New("the file ends before its array or object does")
	case isSyntax && syntax.Error() == err.Error():
		meter.advance(meter.offset + syntax.Offset - 1)
	}
	return f.at(meter.line, fmt.Errorf("not JSON: %w", err))
}

func (f File) readLines(text io.Reader, visit Visit) error {
	lines := bufio.NewReader(transform.NewReader(text, &lineEnds{dialect: dialect{unquoted: true}}))
	if first, _ := lines.Peek(1); string(first) == "[" { // an error comes again with the lines
		return f.readJSON(lines, visit)
	}
	scanner := bufio.NewScanner(lines)
	scanner.Buffer(nil, RecordBytes)
	line := 1
	for ; scanner.Scan(); line++ {
		if record := bytes.TrimSpace(scanner.Bytes()); len(record) > 0 {
			if err := f.visitJSON(record, line, visit); err != nil {
				return err
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return f.at(line, errTooLarge)
	}
	return scanner.Err()
}

func (f File) visitJSON(record []byte, line int, visit Visit) error {
	if !utf8.Valid(record) {
		return f.at(line, errNotUTF8)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, record); err != nil {
		return f.at(line, fmt.Errorf("not JSON, where each line holds one object: %w", err))
	}
	if record[0] != '{' {
		return f.at(line, fmt.Errorf("a record is an object, not %.40s", compact.String()))
	}
	return visit(compact.String(), line)
}
