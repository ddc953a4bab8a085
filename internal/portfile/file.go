// Package portfile reads files as the values of a port, at once or, for a durable
// call, on its worker.
package portfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/mesh"
)

// pieceBytes is the size of the values into which a binary file is cut.
const pieceBytes = 256 << 10

// A File is a file or standard input.
type File struct {
	Name string
	io.Reader
}

// OverLimit is the error for a file or a line that is too large.
func OverLimit(what string) error {
	return fmt.Errorf("%s is over the limit of %d MiB for one value", what, limit.Value>>20)
}

// Values passes to put what the file holds for port: one value for a unary port,
// and else text and JSON by the line and all other data in pieces.
func (f File) Values(port mesh.Port, put func(mesh.Chunk) error) error {
	kind := portjson.KindOf(port.Type)
	isText := kind == portjson.Text || kind == portjson.JSON || kind == portjson.Coded
	switch {
	case port.Type == Untyped:
		return f.store(put)
	case port.Unary:
		data, err := f.Whole(isText)
		if err != nil {
			return err
		}
		return putParsed(port, kind, data, f.Name, put)
	case isText:
		return f.lines(func(line []byte, number int) error {
			if kind == portjson.Text {
				return put(mesh.Chunk{Data: line})
			}
			if len(bytes.TrimSpace(line)) == 0 {
				return nil
			}
			return putParsed(port, kind, line, fmt.Sprintf("%s, line %d (each line holds one value)", f.Name, number), put)
		})
	}
	return f.pieces(put)
}

func putParsed(port mesh.Port, kind portjson.Kind, data []byte, where string, put func(mesh.Chunk) error) error {
	if kind != portjson.JSON && kind != portjson.Coded {
		return put(mesh.Chunk{Data: data})
	}
	if !json.Valid(data) {
		return fmt.Errorf("%s is not JSON: %w", where, json.Unmarshal(data, new(any)))
	}
	chunk, err := portjson.Chunk(port, data)
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return put(chunk)
}

// Whole returns all of the file.
func (f File) Whole(asText bool) ([]byte, error) {
	from := f.Reader
	if asText {
		from = textfile.NewReader(f)
	}
	data, err := io.ReadAll(io.LimitReader(from, limit.Value+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > limit.Value:
		return nil, OverLimit(f.Name)
	case asText && !utf8.Valid(data):
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", f.Name)
	}
	return data, nil
}

func (f File) lines(visit func(line []byte, number int) error) error {
	scanner := bufio.NewScanner(textfile.NewReader(f))
	scanner.Buffer(make([]byte, 64<<10), limit.Value+len("\r\n"))
	scanner.Split(splitLines())
	number := 1
	for ; scanner.Scan() && scanner.Err() == nil; number++ { // what precedes an error may be half a line
		if !utf8.Valid(scanner.Bytes()) {
			return fmt.Errorf("%s, line %d, is not UTF-8 text; save it as UTF-8", f.Name, number)
		}
		if err := visit(scanner.Bytes(), number); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return OverLimit(fmt.Sprintf("%s, line %d,", f.Name, number))
	}
	return scanner.Err()
}

// splitLines ends a line at LF, CRLF or CR, without waiting for the next byte.
func splitLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, atEOF bool) (advance int, line []byte, _ error) {
		if afterCR && len(data) > 0 && data[0] == '\n' {
			advance = 1
		}
		from := max(advance, searched)
		if end := bytes.IndexAny(data[from:], "\r\n"); end >= 0 {
			afterCR, searched = data[from+end] == '\r', 0
			return from + end + 1, data[advance : from+end], nil
		}
		if searched = len(data); atEOF && len(data) > advance {
			searched = 0
			return len(data), data[advance:], nil
		}
		return 0, nil, nil
	}
}

func (f File) pieces(put func(mesh.Chunk) error) error {
	for buffer := make([]byte, pieceBytes); ; {
		size, err := f.Read(buffer)
		if size > 0 {
			if err := put(mesh.Chunk{Data: buffer[:size]}); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}
