package portio

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// pieceBytes is the size of the values into which a binary file is cut.
const pieceBytes = 256 << 10

// An inputFile is a file or standard input.
type inputFile struct {
	name string
	io.Reader
}

// open opens path for user, a port or a flag. asOne says that it is one value.
func (in *Inputs) open(user, path string, asOne bool) (inputFile, error) {
	if path == "-" {
		if in.stdin != "" {
			return inputFile{}, fmt.Errorf("standard input is already read by %s", in.stdin)
		}
		in.stdin = user
		return inputFile{"standard input", in.terminal.In}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return inputFile{}, fmt.Errorf("%w; for a value that begins with @, write @@", err)
	}
	in.files = append(in.files, file)
	switch info, err := file.Stat(); {
	case err != nil:
		return inputFile{}, err
	case info.IsDir():
		return inputFile{}, fmt.Errorf("%s is a folder, not a file", path)
	case asOne && info.Size() > limit.Value:
		return inputFile{}, overLimit(path)
	default:
		return inputFile{path, in.progress.track(file, info.Size())}, nil
	}
}

func overLimit(what string) error {
	return fmt.Errorf("%s is over the limit of %d MiB for one value", what, limit.Value>>20)
}

func (in *Inputs) fileSource(port mesh.Port, path string) (source, error) {
	file, err := in.open(port.Name, path, port.Unary)
	kind := portjson.KindOf(port.Type)
	isText := kind == portjson.Text || kind == portjson.JSON || kind == portjson.Coded
	return func(put func(mesh.Chunk) error) error {
		switch {
		case port.Unary:
			data, err := file.whole(isText)
			if err != nil {
				return err
			}
			return putParsed(port, kind, data, file.name, put)
		case isText:
			return file.lines(func(line []byte, number int) error {
				if kind == portjson.Text {
					return put(mesh.Chunk{Data: line})
				}
				if len(bytes.TrimSpace(line)) == 0 {
					return nil
				}
				return putParsed(port, kind, line, fmt.Sprintf("%s, line %d (each line holds one value)", file.name, number), put)
			})
		}
		return file.pieces(put)
	}, err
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

// text follows a byte-order mark, and drops it.
func (f inputFile) text() io.Reader {
	return transform.NewReader(f, unicode.BOMOverride(transform.Nop))
}

func (f inputFile) whole(asText bool) ([]byte, error) {
	from := f.Reader
	if asText {
		from = f.text()
	}
	data, err := io.ReadAll(io.LimitReader(from, limit.Value+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > limit.Value:
		return nil, overLimit(f.name)
	case asText && !utf8.Valid(data):
		return nil, fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", f.name)
	}
	return data, nil
}

func (f inputFile) lines(visit func(line []byte, number int) error) error {
	scanner := bufio.NewScanner(f.text())
	scanner.Buffer(make([]byte, 64<<10), limit.Value+len("\r\n"))
	number := 1
	for ; scanner.Scan(); number++ {
		if !utf8.Valid(scanner.Bytes()) {
			return fmt.Errorf("%s, line %d, is not UTF-8 text; save it as UTF-8", f.name, number)
		}
		if err := visit(scanner.Bytes(), number); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return overLimit(fmt.Sprintf("%s, line %d,", f.name, number))
	}
	return scanner.Err()
}

func (f inputFile) pieces(put func(mesh.Chunk) error) error {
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
