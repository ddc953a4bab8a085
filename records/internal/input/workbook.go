package input

import (
	"archive/zip"
	"cmp"
	"fmt"
	"iter"

	"github.com/xuri/excelize/v2"
)

// workbookBytes is the limit on a workbook once it is unpacked.
const workbookBytes = 4 << 30

// A workbook is read twice in step: by excelize for the text of its cells, and
// as XML for their formats and formulas, which excelize does not stream.
type workbook struct {
	File
	book    *excelize.File
	parts   *zip.Reader
	formats []numberFormat
}

func (f File) readWorkbook(visit Visit) error {
	parts, err := zip.OpenReader(f.Path)
	if err != nil {
		return fmt.Errorf("%s cannot be read as an XLSX workbook: %w", f.Path, err)
	}
	defer parts.Close()
	book, err := excelize.OpenFile(f.Path, excelize.Options{UnzipSizeLimit: workbookBytes})
	if err != nil {
		return fmt.Errorf("%s cannot be read as an XLSX workbook: %w", f.Path, err)
	}
	defer book.Close()
	w := workbook{f, book, &parts.Reader, numberFormats(book)}
	sheets := []string{f.Sheet}
	if f.Sheet == "" {
		sheets = w.sheetsWithData()
	}
	switch len(sheets) {
	case 0:
		return nil
	case 1:
		return (&table{File: f, visit: visit, exactCells: true}).read(w.rows(sheets[0], f.HeaderLine))
	}
	return fmt.Errorf("%s has data on the sheets %q; choose one with --sheet", f.Path, sheets)
}

func (w workbook) sheetsWithData() (names []string) {
	for _, name := range w.book.GetSheetList() {
		if visible, _ := w.book.GetSheetVisible(name); !visible {
			continue
		}
		for r, err := range w.rows(name, 0) {
			if err != nil || r.filled() > 0 {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

// rows yields those of a sheet, from a line on.
func (w workbook) rows(sheet string, from int) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		texts, err := w.book.Rows(sheet)
		if err != nil {
			yield(row{}, fmt.Errorf("%s: %w; it has %q", w.Path, err, w.book.GetSheetList()))
			return
		}
		defer texts.Close()
		line := 0
		for stored, err := range w.storedRows(sheet) {
			if err != nil {
				yield(row{}, w.at(line+1, fmt.Errorf("the sheet %q is damaged: %w", sheet, err)))
				return
			}
			r := row{line: cmp.Or(stored.Line, line+1), afterGap: stored.Line > line+1, ragged: true}
			for ; err == nil && line < r.line && texts.Next(); line++ {
				r.cells, err = texts.Columns(excelize.Options{RawCellValue: true})
			}
			if err = cmp.Or(err, texts.Error()); err == nil && r.line >= from {
				err = w.interpret(r.cells, stored.Cells)
			}
			if err != nil {
				yield(row{}, w.at(r.line, err))
				return
			}
			if r.line >= from && !yield(r, nil) {
				return
			}
		}
	}
}

// interpret replaces the raw texts of numbers and truth values.
func (w workbook) interpret(texts []string, cells []storedCell) error {
	column := 0
	for _, cell := range cells {
		column++
		if named, _, err := excelize.CellNameToCoordinates(cell.Name); err == nil {
			column = named
		}
		switch text := cellAt(texts, column-1); {
		case text == "" && cell.Formula != nil && (cell.Value == nil || cell.Type != "str"):
			name, _ := excelize.ColumnNumberToName(column)
			return fmt.Errorf("the formula in column %s has no saved value; open the workbook in a spreadsheet program and save it", name)
		case text == "":
		case cell.Type == "b" && text == "0":
			texts[column-1] = "FALSE"
		case cell.Type == "b" && text == "1":
			texts[column-1] = "TRUE"
		case cell.Type == "" || cell.Type == "n":
			var format numberFormat
			if cell.Style < uint(len(w.formats)) {
				format = w.formats[cell.Style]
			}
			texts[column-1] = format.text(text)
		}
	}
	return nil
}
