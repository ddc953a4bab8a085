// Package input reads records from JSON, JSON Lines, CSV, TSV, XLSX and text files.
package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// RecordBytes is the limit on one record in a file.
const RecordBytes = 16 << 20

const formats = "JSON, JSON Lines (.jsonl), CSV, TSV, XLSX, text (.txt) or Markdown (.md)"

// notInput matches hidden files, READMEs, and what editors and file managers leave in a folder.
var notInput = regexp.MustCompile(`(?i)^(\.|~\$)|~$|^(readme(\.(md|txt|rst))?|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|\$recycle\.bin)$`)

var (
	errTooLarge = fmt.Errorf("a record is over the limit of %d MiB", RecordBytes>>20)
	errNotUTF8  = errors.New("the text is not UTF-8; name its encoding, as in --encoding windows-1252 for Excel's CSV, or save it as UTF-8")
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
	// Encoding names that of a text with no byte-order mark. By default it is UTF-8.
	Encoding string
	// Chunking says how a text is cut into records.
	Chunking Chunking
	// Warn, if set, is told of each row that is odd but clear. what is one of a few
	// fixed phrases.
	Warn func(line int, what string)
}

func (f File) warn(line int, what string) {
	if f.Warn != nil {
		f.Warn(line, what)
	}
}

// Files returns the file at path, or those below it, less those that are not
// input and the folder skip.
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
		hidden := notInput.MatchString(entry.Name())
		if info, _ := entry.Info(); entry.IsDir() && (hidden || os.SameFile(info, skipped)) {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() {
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
	switch strings.ToLower(filepath.Ext(f.Path)) {
	case ".xlsx":
		return f.readWorkbook(visit)
	case ".csv", ".tsv":
		return f.readDelimited(visit)
	case ".json":
		return f.withText(func(text io.Reader) error { return f.readJSON(text, visit) })
	case ".txt", ".md":
		return f.withText(func(text io.Reader) error { return f.readChunks(text, visit) })
	case ".jsonl", ".ndjson":
		return f.withText(func(text io.Reader) error { return f.readLines(text, visit) })
	}
	return fmt.Errorf("%s: the input is %s, by its extension, and this is none of them; "+
		"convert it, move it out of the input, or begin its name with a dot", f.Path, formats)
}

// withText opens the file, and gives read its text as UTF-8.
func (f File) withText(read func(io.Reader) error) error {
	named, err := htmlindex.Get(cmp.Or(f.Encoding, "utf-8"))
	if err != nil {
		return fmt.Errorf("--encoding %q is not known; use a name such as windows-1252, macintosh, shift_jis or utf-16le", f.Encoding)
	}
	var decoder transform.Transformer = named.NewDecoder()
	if named == unicode.UTF8 {
		decoder = transform.Nop // which leaves bad bytes to be refused with their line
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return read(transform.NewReader(file, unicode.BOMOverride(decoder)))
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
