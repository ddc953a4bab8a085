package portio

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// An outputFile keeps what it held until there is something to replace it.
type outputFile struct {
	io.Writer
	file                    *os.File // nil for standard output
	regular, created, begun bool
	// lines says that each value is a line.
	lines bool
}

// createOutput opens path, unless it is one of the files in use.
func createOutput(path string, inUse []*os.File) (*outputFile, error) {
	before, statErr := os.Stat(path)
	regular := statErr != nil || before.Mode().IsRegular()
	for _, other := range inUse {
		if info, err := other.Stat(); err == nil && statErr == nil && regular && os.SameFile(before, info) {
			return nil, fmt.Errorf("%s is also an input or another output of this call", path)
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	return &outputFile{Writer: file, file: file, regular: regular, created: statErr != nil}, err
}

func (f *outputFile) writeValue(data []byte) error {
	if f.lines {
		data = append(slices.Clip(data), '\n')
	}
	return f.write(data)
}

func (f *outputFile) write(data []byte) error {
	if !f.begun && f.regular {
		if err := f.file.Truncate(0); err != nil {
			return err
		}
	}
	f.begun = true
	_, err := f.Write(data)
	return err
}

func (f *outputFile) restart() bool {
	if !f.begun || !f.regular {
		return !f.begun
	}
	_, err := f.file.Seek(0, io.SeekStart)
	return err == nil && f.file.Truncate(0) == nil
}

func (f *outputFile) close(failed bool) error {
	switch {
	case f.file == nil:
		return nil
	case !failed:
		return errors.Join(f.write(nil), f.file.Close())
	case f.created && !f.begun:
		return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
	}
	return f.file.Close()
}
