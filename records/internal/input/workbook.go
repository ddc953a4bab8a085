package input

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"strconv"

	"github.com/xuri/excelize/v2"
)

// workbookBytes is the limit on a workbook once it is unpacked.
const workbookBytes = 4 << 30

var (
	// amount matches a number as a format shows it: rounded, grouped or with a unit.
	amount     = regexp.MustCompile(`^[-(\p{Sc}\s]*\d[\d,]*(\.\d+)?(E[-+]\d+)?[%)\p{Sc}\s]*$`)
	zeroPadded = regexp.MustCompile(`^0\d+$`)
	digits     = regexp.MustCompile(`^-?\d+$`)
	// isoDates fixes the one date format that follows the reader's country.
	isoDates = excelize.Options{UnzipSizeLimit: workbookBytes, ShortDatePattern: "yyyy-mm-dd"}
)

func (f File) readWorkbook(visit Visit) error {
	book, err := excelize.OpenFile(f.Path, isoDates)
	if err != nil {
		return fmt.Errorf("%s cannot be read as an XLSX workbook: %w", f.Path, err)
	}
	defer book.Close()
	sheets := []string{f.Sheet}
	if f.Sheet == "" {
		sheets = sheetsWithData(book)
	}
	switch len(sheets) {
	case 0:
		return nil
	case 1:
		return (&table{File: f, visit: visit, ragged: true}).read(f.sheetRows(book, sheets[0]))
	}
	return fmt.Errorf("%s has data on the sheets %q; choose one with --sheet", f.Path, sheets)
}

func sheetsWithData(book *excelize.File) (names []string) {
	for _, name := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(name); !visible {
			continue
		}
		for r, err := range (File{}).sheetRows(book, name) {
			if err != nil || r.filled() > 0 {
				names = append(names, name)
				break
			}
		}
	}
	return names
}

// sheetRows reads the sheet twice in step, as it is shown and as it is stored.
func (f File) sheetRows(book *excelize.File, sheet string) iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		var cursors [2]*excelize.Rows
		for i := range cursors {
			var err error
			if cursors[i], err = book.Rows(sheet); err != nil {
				yield(row{}, fmt.Errorf("%s: %w; it has %q", f.Path, err, book.GetSheetList()))
				return
			}
			defer cursors[i].Close()
		}
		for line := 1; cursors[0].Next() && cursors[1].Next(); line++ {
			shown, errShown := cursors[0].Columns()
			stored, errStored := cursors[1].Columns(excelize.Options{RawCellValue: true})
			if err := cmp.Or(errShown, errStored); err != nil {
				yield(row{}, f.at(line, err))
				return
			}
			for i := range stored {
				stored[i] = cellText(cellAt(shown, i), stored[i])
			}
			if !yield(row{cells: stored, line: line}, nil) {
				return
			}
		}
		if err := cursors[0].Error(); err != nil {
			yield(row{}, fmt.Errorf("%s: %w", f.Path, err))
		}
	}
}

// cellText keeps the digits that a format rounds away, and the dates and the
// leading zeros that only a format has.
func cellText(shown, stored string) string {
	number, err := strconv.ParseFloat(stored, 64)
	switch {
	case err != nil || shown == stored || shown == "":
		return stored
	case zeroPadded.MatchString(shown) || !amount.MatchString(shown):
		return shown
	case digits.MatchString(stored):
		return stored
	}
	return strconv.FormatFloat(number, 'f', -1, 64)
}
