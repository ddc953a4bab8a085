package input

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// readSheet reads a workbook with the rows, once edit has changed it.
func readSheet(t *testing.T, headerLine int, edit func(*excelize.File) error, rows ...[]any) string {
	book, f := excelize.NewFile(), File{Path: filepath.Join(t.TempDir(), "a.xlsx"), HeaderLine: headerLine}
	defer book.Close()
	for i, cells := range rows {
		check.OK(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &cells))
	}
	if edit != nil {
		check.OK(t, edit(book))
	}
	check.OK(t, book.SaveAs(f.Path))
	got, _, err := readFile(f)
	if err != nil {
		return err.Error()
	}
	return got
}

func TestNumberFormatsLoseNothing(t *testing.T) {
	for _, c := range []struct {
		format string
		value  any
		want   string
	}{
		{`0.0 "kg"`, 12.345, "12.345"}, {`#,##0.00 "EUR"`, 1234.567, "1234.567"}, {`+0.0%`, 0.1234, "0.1234"}, {`#,##0,"K"`, 1234567, "1234567"},
		{`0 "days"`, 3, "3"}, {`[Red]0.0\m`, 1.25, "1.25"}, {`General" m"`, 2, "2"}, {`# ?/?`, 0.3, "0.3"}, {`0.00E+00`, 1e21, "1000000000000000000000"},
		{`00000`, 7.5, "7.5"}, {`000\-00`, 1234, "012-34"}, {`"No."000`, 12345, "No.12345"}, {`0.0`, "007", "007"},
		{`yyyymmdd`, 45352, "2024-03-01"}, {`yyyy`, 45352, "2024-03-01"}, {`dd.mm`, 45352.5, "2024-03-01 12:00:00"}, {`mmmm`, 45352, "2024-03-01"},
		{`[$-409]d\-mmm;@`, 1, "1900-01-01"}, {`h:mm AM/PM`, 0.75, "18:00:00"}, {`[h]:mm`, 1.5, "36:00:00"}, {`mm:ss.0`, 1.5 / 86400, "00:00:01.5"},
	} {
		got := readSheet(t, 0, func(book *excelize.File) error {
			style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &c.format})
			check.OK(t, err)
			return book.SetCellStyle("Sheet1", "A2", "A2", style)
		}, []any{"v"}, []any{c.value})
		check.True(t, got == `{"v":"`+c.want+`"}`, "%v as %s: %s, want %s", c.value, c.format, got, c.want)
	}
	check.Equal(t, numberFormat{day: true, from1904: true}.text("43890"), "2024-03-01")
}

func TestAFormulaNeedsItsValue(t *testing.T) {
	formula := func(book *excelize.File) error { return book.SetCellFormula("Sheet1", "B2", "A2+1") }
	check.Contains(t, readSheet(t, 0, formula, []any{"a", "b", "c"}, []any{1, nil, 3}), ":2: the formula in column B has no saved value")
	saved := []storedCell{{Type: "str", Formula: &struct{}{}, Value: &struct{}{}}}
	check.OK(t, workbook{}.interpret([]string{""}, saved))
}

func TestSheetsKeepTheirRows(t *testing.T) {
	header := []any{"id", "text"}
	check.Contains(t, readSheet(t, 0, nil, header, []any{1, "a"}, nil, []any{3, "c", "check this"}, []any{4, "d"}), `{"id":"1","text":"a"}{"id":"3","text":"c","column_3":"check this"}{"id":"4"`)
	check.Equal(t, readSheet(t, 0, nil, []any{"Report:", "March"}, header, []any{1, "a"}), `{"id":"1","text":"a"}`)
	check.Equal(t, readSheet(t, 3, nil, header, []any{1, "a"}, []any{"b"}, []any{"x"}), `{"b":"x"}`)
}
