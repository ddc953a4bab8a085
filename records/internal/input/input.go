// Package input reads records from JSON, JSON Lines, CSV, TSV and XLSX files.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// RecordBytes is the limit on one record in a file.
const RecordBytes = 16 << 20

const formats = "JSON, JSON Lines (.jsonl), CSV, TSV or XLSX"

var readme = regexp.MustCompile(`(?i)^readme(\.(md|txt|rst))?$`)

var (
	errTooLarge = fmt.Errorf("a record is over the limit of %d MiB", RecordBytes>>20)
	errNotUTF8  = errors.New("the text is not UTF-8; save the file as UTF-8")
)

// A Visit takes one record, a JSON object, and the line on which it begins.
type Visit func(record string, line int) error

// A File is one batch of records.
type File struct {
	Path string
	// Name is the path within the input, with slashes.
	Name string
	// Sheet chooses among the sheets of a workbook.
	Sheet string
	// HeaderLine is the line of a table's header, or 0 to look for it.
	HeaderLine int
}

// Files returns the file at path, or those below it, less hidden ones, READMEs
// and the folder skip.
func Files(path, skip string) (files []File, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []File{{Path: path, Name: filepath.Base(path)}}, nil
	}
	skipped, _ := os.Stat(skip) // if it is absent, nothing is the same file
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		hidden := strings.HasPrefix(entry.Name(), ".") || strings.HasPrefix(entry.Name(), "~$")
		if info, _ := entry.Info(); entry.IsDir() && (hidden || os.SameFile(info, skipped)) {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && !readme.MatchString(entry.Name()) {
			files = append(files, File{Path: filepath.Join(path, name), Name: name})
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no files; the input is %s", path, formats)
	}
	return files, err
}

// Read visits the records of the file in order.
func (f File) Read(visit Visit) error {
	extension := strings.ToLower(filepath.Ext(f.Path))
	if extension == ".xlsx" {
		return f.readWorkbook(visit)
	}
	read := map[string]func(io.Reader, Visit) error{
		".json": f.readArray, ".jsonl": f.readLines, ".ndjson": f.readLines, ".csv": f.readDelimited, ".tsv": f.readDelimited,
	}[extension]
	if read == nil {
		return fmt.Errorf("%s: the input is %s, by its extension, and this is none of them; "+
			"convert it, move it out of the input, or begin its name with a dot", f.Path, formats)
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), func(record string, line int) error {
		if !utf8.ValidString(record) {
			return f.at(line, errNotUTF8)
		}
		return visit(record, line)
	})
}

func (f File) at(line int, err error) error { return fmt.Errorf("%s:%d: %w", f.Path, line, err) }

// A meter counts the lines that pass, and stops a record that does not end.
type meter struct {
	from io.Reader
	// unread is what has passed beyond offset, which lies on line.
	unread []byte
	offset int64
	line   int
}

func newMeter(from io.Reader) *meter { return &meter{from: from, line: 1} }

func (m *meter) Read(buffer []byte) (int, error) {
	if len(m.unread) > RecordBytes {
		return 0, errTooLarge
	}
	size, err := m.from.Read(buffer[:min(len(buffer), 64<<10)])
	m.unread = append(m.unread, buffer[:size]...)
	return size, err
}

// advance moves to offset, and returns its line.
func (m *meter) advance(offset int64) int {
	passed := m.unread[:min(max(offset-m.offset, 0), int64(len(m.unread)))]
	m.unread, m.offset = m.unread[len(passed):], m.offset+int64(len(passed))
	m.line += bytes.Count(passed, []byte("\n"))
	return m.line
}
