// Package store keeps the files of a run folder: JSON Lines that appear whole
// or not at all, indexes into them, and journals of calls.
package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"iter"
	"math"
	"os"
	"slices"
)

// A Writer writes values as lines to a file, which appears on Commit.
type Writer struct {
	path    string
	file    *os.File
	buffer  *bufio.Writer
	encoder *json.Encoder
}

// Create begins a new version of the file at path.
func Create(path string) (*Writer, error) {
	file, err := os.Create(path + ".partial")
	if err != nil {
		return nil, err
	}
	w := &Writer{path: path, file: file, buffer: bufio.NewWriterSize(file, 64<<10)}
	w.encoder = newEncoder(w.buffer)
	return w, nil
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// Put appends a value.
func (w *Writer) Put(value any) error { return w.encoder.Encode(value) }

// Commit puts the file in place of the old one.
func (w *Writer) Commit() error {
	if err := cmp.Or(w.buffer.Flush(), w.file.Sync(), w.file.Close()); err != nil {
		return err
	}
	return os.Rename(w.file.Name(), w.path)
}

// Discard drops the file, unless it was committed.
func (w *Writer) Discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name()) // a leftover is overwritten by the next run
}

// Write makes the file at path of what fill puts, or leaves it as it was.
func Write(path string, fill func(*Writer) error) error {
	w, err := Create(path)
	if err != nil {
		return err
	}
	defer w.Discard()
	if err := fill(w); err != nil {
		return err
	}
	return w.Commit()
}

// A Span is where a line is in its file.
type Span struct {
	Offset int64
	Size   int
}

// Compare orders spans as they lie in their file.
func (s Span) Compare(other Span) int { return cmp.Compare(s.Offset, other.Offset) }

// A Line is a line's text, with its line feed, and its place.
type Line struct {
	Span
	Text []byte
}

// A File is JSON Lines of T, open for reading. It is safe for concurrent use.
type File[T any] struct{ *os.File }

// Open opens the file at path.
func Open[T any](path string) (File[T], error) {
	file, err := os.Open(path)
	return File[T]{file}, err
}

// Lines yields the lines. One that was cut short at the end is left out.
func (f File[T]) Lines() iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		reader := bufio.NewReaderSize(io.NewSectionReader(f, 0, math.MaxInt64), 64<<10)
		for offset := int64(0); ; {
			text, err := reader.ReadBytes('\n')
			if err == io.EOF || !yield(Line{Span{offset, len(text)}, text}, err) || err != nil {
				return
			}
			offset += int64(len(text))
		}
	}
}

// Decode returns the value of a line.
func (f File[T]) Decode(line Line) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(line.Text, value); err != nil {
		return nil, fmt.Errorf("%s is damaged at byte %d: %w", f.Name(), line.Offset, err)
	}
	return value, nil
}

// Each visits every value, until visit fails.
func (f File[T]) Each(visit func(*T, Span) error) error {
	for line, err := range f.Lines() {
		if err != nil {
			return err
		}
		value, err := f.Decode(line)
		if err == nil {
			err = visit(value, line.Span)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// At returns the value at a span.
func (f File[T]) At(span Span) (*T, error) {
	line := Line{span, make([]byte, span.Size)}
	if _, err := f.ReadAt(line.Text, span.Offset); err != nil {
		return nil, err
	}
	return f.Decode(line)
}

// Scan visits every value of the file at path. An absent file has none.
func Scan[T any](path string, visit func(*T) error) error {
	file, err := Open[T](path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return file.Each(func(value *T, _ Span) error { return visit(value) })
}

// An Index finds lines by a hash of their keys, so a line that it finds must
// still be compared. Add them all, Sort, and then Find.
type Index struct{ entries []entry }

type entry struct {
	hash uint64
	Span
}

var seed = maphash.MakeSeed()

// Add lists a line under key.
func (x *Index) Add(key string, span Span) {
	x.entries = append(x.entries, entry{maphash.String(seed, key), span})
}

// Sort readies the index for Find.
func (x *Index) Sort() {
	slices.SortFunc(x.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.hash, b.hash), a.Compare(b.Span))
	})
}

// Find yields the lines that may have key, in the order of their file.
func (x *Index) Find(key string) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		hash := maphash.String(seed, key)
		i, _ := slices.BinarySearchFunc(x.entries, hash, func(e entry, hash uint64) int { return cmp.Compare(e.hash, hash) })
		for i < len(x.entries) && x.entries[i].hash == hash && yield(x.entries[i].Span) {
			i++
		}
	}
}

func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	err := newEncoder(&line).Encode(value)
	return line.Bytes(), err
}
