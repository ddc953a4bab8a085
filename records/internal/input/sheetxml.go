package input

import (
	"encoding/xml"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"strings"
)

type storedRow struct {
	Line  int          `xml:"r,attr"`
	Cells []storedCell `xml:"c"`
}

type storedCell struct {
	Name    string    `xml:"r,attr"`
	Style   uint      `xml:"s,attr"`
	Type    string    `xml:"t,attr"`
	Formula *struct{} `xml:"f"`
	Value   *struct{} `xml:"v"`
}

// storedRows yields the rows in a sheet's XML.
func (w workbook) storedRows(sheet string) iter.Seq2[storedRow, error] {
	return func(yield func(storedRow, error) bool) {
		part, err := w.openSheet(sheet)
		if err != nil {
			yield(storedRow{}, err)
			return
		}
		defer part.Close()
		decoder := xml.NewDecoder(part)
		decoder.CharsetReader = w.book.CharsetReader
		for {
			var r storedRow
			token, err := decoder.Token()
			if end, _ := token.(xml.EndElement); err == io.EOF || end.Name.Local == "sheetData" {
				return
			}
			if start, _ := token.(xml.StartElement); start.Name.Local == "row" {
				err = decoder.DecodeElement(&r, &start)
			} else if err == nil {
				continue
			}
			if !yield(r, err) || err != nil {
				return
			}
		}
	}
}

func (w workbook) openSheet(name string) (fs.File, error) {
	id := ""
	for _, sheet := range w.book.WorkBook.Sheets.Sheet {
		if strings.EqualFold(sheet.Name, name) {
			id = sheet.ID
		}
	}
	part, err := w.follow("", func(l link) bool { return strings.HasSuffix(l.Type, "/officeDocument") })
	if err == nil {
		part, err = w.follow(part, func(l link) bool { return l.ID == id })
	}
	if err != nil {
		return nil, err
	}
	return w.parts.Open(part)
}

// A link leads from one part of a workbook to another.
type link struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:",attr"`
	Target string `xml:",attr"`
}

// follow returns the part to which the wanted link of a part leads.
func (w workbook) follow(part string, wanted func(link) bool) (string, error) {
	dir, name := path.Split(part)
	var links struct{ Relationship []link }
	text, err := fs.ReadFile(w.parts, dir+"_rels/"+name+".rels")
	if err == nil {
		err = xml.Unmarshal(text, &links)
	}
	if err != nil {
		return "", err
	}
	for _, l := range links.Relationship {
		if wanted(l) {
			if path.IsAbs(l.Target) {
				dir = "."
			}
			return path.Join(dir, l.Target), nil
		}
	}
	return "", fmt.Errorf("%s_rels/%s.rels lacks a link", dir, name)
}
