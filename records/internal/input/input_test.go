package input

import (
	"encoding/csv"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

func readFile(f File) (records string, lines []int, _ error) {
	err := f.Read(func(record string, line int) error {
		records, lines = records+record, append(lines, line)
		return nil
	})
	return records, lines, err
}

func read(t testing.TB, name, text string) (string, []int, error) {
	path := filepath.Join(t.TempDir(), name)
	check.OK(t, os.WriteFile(path, []byte(text), 0o666))
	return readFile(File{Path: path})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `{"id":"007","text":"Zoë, 1;2"}{"id":"12345678901234567890","text":"b"}`
	clean := "id,text\n007,\"Zoë, 1;2\"\n12345678901234567890,b\n"
	semicolons := "id;text\n007;\"Zoë, 1;2\"\n12345678901234567890;b"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean.csv": clean, "UPPER.CSV": clean, "utf16.csv": wide, "semicolons.csv": semicolons, "declared.csv": "sep=;\n" + semicolons,
		"windows.csv": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"mac.csv":     strings.ReplaceAll(clean, "\n", "\r"),
		"gaps.csv":    "\n,\n" + strings.ReplaceAll(clean, "\n", "\n\n , \n"),
		"title.csv":   "Reviews\n" + clean, "padded.csv": "Reviews,\n,\n" + clean, "comma.csv": "Reviews, March\n" + semicolons,
		"trailing.csv": strings.ReplaceAll(clean, "\n", ",\n"),
		"spaced.csv":   "id, text\n007, \"Zoë, 1;2\"\n12345678901234567890, b\n",
		"tabs.tsv":     "id\ttext\n007\tZoë, 1;2\n12345678901234567890\tb\n",
		"array.json":   "\ufeff[\r\n" + strings.ReplaceAll(want, "}{", "} ,\r\n{") + "]\n",
		"lines.jsonl":  "\ufeff" + strings.ReplaceAll(want, "}{", "}\r\n\r\n{"),
	} {
		got, _, err := read(t, name, text)
		check.True(t, err == nil && got == want, "%s: %s, %v", name, got, err)
	}
}

func TestOneColumnIsNotCutAtSignsInItsValues(t *testing.T) {
	got, _, err := read(t, "a.csv", "text\na;b\nc\nd|e\n")
	check.OK(t, err)
	check.Equal(t, got, `{"text":"a;b"}{"text":"c"}{"text":"d|e"}`)
}

func TestAFolderIsReadWithoutItsREADME(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"README.md", "Readme.txt", ".notes.txt", "Thumbs.db", "desktop.ini", "a.csv~", "readme.csv", "story.txt"} {
		check.OK(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	files, err := Files(dir, "")
	check.OK(t, err)
	check.True(t, len(files) == 2 && files[0].Name == "readme.csv" && files[1].Name == "story.txt", "%v", files)
}

func TestRecordsKnowTheirLines(t *testing.T) {
	for name, text := range map[string]string{"a.csv": "a,b\n\"1\n\",2\n\n3,4", "a.tsv": "a\tb\n1\"\t2\n\n\n3\"\t4", "a.json": "[\n{\n},\n\n{}]", "a.jsonl": "\n{}\n\n\n{}"} {
		_, lines, err := read(t, name, text)
		check.OK(t, err)
		check.Equal(t, lines, []int{2, 5})
	}
}

func TestBadFilesNameTheCauseAndTheLine(t *testing.T) {
	huge := strings.Repeat("x", RecordBytes+1<<17)
	for _, c := range [][3]string{
		{"a.csv", "a,b\n1,2\n3,4,5\n", `:3: cell 3, "5", has no name`},
		{"a.csv", ",index\n0,x\n1,y\n", `:2: cell 1, "0", has no name`},
		{"a.csv", ",Fruit\nsort,colour\napple,red\n", `:2: cell 1, "sort", has no name`},
		{"a.csv", "a,b\n5\" x,\"y\nz\"\n", `:2: bare "`},
		{"a.csv", "a,b,c\n1, \"x, y\"\n", `:2: bare "`},
		{"a.csv", "a,b,\n1,2,\n3,x, y,\n", `:3: cell 3, " y", has no name`},
		{"a.csv", "Zo\xeb,b\n1,2\n", ":1: the text is not UTF-8; name its encoding, as in --encoding windows-1252"},
		{"a.json", "[\n{\"a\":\"Zo\xeb\"}]", ":2: the text is not UTF-8"},
		{"a.csv", "a,b\n1,\"2\n3,4\n", ":2: extraneous or missing \""},
		{"a.csv", "a,b\n1,Zo\xeb\n", ":2: the text is not UTF-8"},
		{"a.csv", "a,b\n1,\"Zo\xeb \"\"\"\n", ":2: the text is not UTF-8"},
		{"a.csv", "Title\n\nname\nx\n", ":1: this could be a title"},
		{"a.csv", "text\nyes, please\nno, thanks\n", ":1: this could be a title"},
		{"a.csv", "a,b\n1," + huge, ":2: a record is over the limit"},
		{"a.json", `7`, ":1: a .json input holds objects"},
		{"a.json", "{}\n{}\n]", ":3: not JSON"},
		{"a.json", "{}\n[1]", ":2: a record is an object"},
		{"a.json", "[{},\n{\"a\":\n}]", ":3: not JSON"},
		{"a.json", "[{},\n{", "ends before its array"},
		{"a.json", "[]\n[]", ":2: more follows"},
		{"a.json", `[{"a":"` + huge, "over the limit"},
		{"a.jsonl", "{}\n[1]", ":2: a record is an object"},
		{"a.jsonl", "{}\n" + huge, ":2: a record is over the limit"},
		{"a.xlsx", "a,b", "cannot be read as an XLSX"},
		{"a.pdf", "", "none of them; convert it, move it out"},
	} {
		if testing.Short() && len(c[1]) > RecordBytes {
			continue
		}
		_, _, err := read(t, c[0], c[1])
		check.Contains(t, fmt.Sprint(err), c[0], c[2])
	}
}

func TestWorkbook(t *testing.T) {
	book, f := excelize.NewFile(), File{Path: filepath.Join(t.TempDir(), "a.xlsx")}
	defer book.Close()
	check.OK(t, book.SetCellValue("Sheet1", "B1", "Orders"))
	check.OK(t, book.SetSheetRow("Sheet1", "B3", &[]string{"text", "big", "zip", "share", "day", "ok", "note"}))
	check.OK(t, book.SetSheetRow("Sheet1", "B5", &[]any{"007", int64(9007199254740993), 501, 0.125, time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC), true}))
	padded := "00000"
	for cell, style := range map[string]*excelize.Style{"D5": {CustomNumFmt: &padded}, "E5": {NumFmt: 9}, "F5": {NumFmt: 14}} {
		id, err := book.NewStyle(style)
		check.OK(t, err)
		check.OK(t, book.SetCellStyle("Sheet1", cell, cell, id))
	}
	_, err := book.NewSheet("Notes")
	check.OK(t, err)
	check.OK(t, book.SaveAs(f.Path))
	const want = `{"text":"007","big":"9007199254740993","zip":"00501","share":"0.125","day":"2024-03-01","ok":"TRUE","note":""}`
	got, lines, err := readFile(f)
	check.Equal(t, fmt.Sprint(got, lines, err), want+"[5] <nil>")

	check.OK(t, book.SetCellValue("Notes", "A1", "more"))
	check.OK(t, book.SaveAs(f.Path))
	_, _, err = readFile(f)
	check.Contains(t, fmt.Sprint(err), `["Sheet1" "Notes"]`, "--sheet")
	f.Sheet = "Sheet1"
	got, _, _ = readFile(f)
	check.Equal(t, got, want)
}

func TestAnyWrittenTableReadsBack(t *testing.T) {
	cell := rapid.StringMatching(`[a0]([a0 ,;"\r\n|é]{0,5}[a0])?`)
	rapid.Check(t, func(rt *rapid.T) {
		var text strings.Builder
		writer, want := csv.NewWriter(&text), ""
		writer.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(rt, "separator")
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 60).Draw(rt, "rows")
		check.OK(t, writer.WriteAll(append([][]string{{"x", "y", "z"}}, rows...)))
		for _, r := range rows {
			want += fmt.Sprintf(`{"x":%s,"y":%s,"z":%s}`, object.Quote(r[0]), object.Quote(r[1]), object.Quote(r[2]))
		}
		if got, _, err := read(t, "a.csv", text.String()); err != nil || got != want {
			rt.Fatalf("%q: %s, %v", text.String(), got, err)
		}
	})
}

func init() { _ = flag.Set("rapid.seed", "1") }
