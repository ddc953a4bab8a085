package input

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestOddRowsAreReadAndCounted(t *testing.T) {
	for _, c := range []struct{ name, text, want, warned string }{
		{"a.tsv", "id\ttext\n1\t\"so good\n2\tfine\n3\tgot the 6\"\n4\tok\n", `{id:1,text:'so good}{id:2,text:fine}{id:3,text:got the 6'}{id:4,text:ok}`, "2 a quote that"},
		{"a.tsv", "text\tid\r\n\"so good\t1\r\nthe 6\"\t2\r\n", `{text:'so good,id:1}{text:the 6',id:2}`, "2 a quote that"},
		{"a.tsv", "id\ttext\n1\t\"so\" good\n2\t\"fine\"\n", `{id:1,text:'so' good}{id:2,text:'fine'}`, "2 a quote that;3 a quote that"},
		{"a.tsv", "id\ttext\n1\t\"open\n2\tb\n", `{id:1,text:'open}{id:2,text:b}`, "2 a quote that"},
		{"a.tsv", "id\ttext\n1\t\"a\r\n\"\"b\"\"\"\n2\tc\n", `{id:1,text:a\r\n'b'}{id:2,text:c}`, ""},
		{"a.tsv", "text\n\"a\nb\"\n", `{text:a\nb}`, "2 the lines between"},
		{"a.csv", "id,text\r\n1,\"a\r\nb\rc\nd\"\r\n2,e\r\n", `{id:1,text:a\r\nb\rc\nd}{id:2,text:e}`, ""},
		{"a.csv", "id,text\r\n1,5\" nails\r\n2,\"a\r\nb\"\r\n", `{id:1,text:5' nails}{id:2,text:a\r\nb}`, "2 a quote inside"},
		{"a.csv", "id,phone,phone\n1,2,3\n", `{id:1,phone:2,phone_2:3}`, "1 a column whose"},
		{"a.csv", "a,a,a_2\n1,2,3\n", `{a:1,a_2_:2,a_2:3}`, "1 a column whose"},
		{"a.csv", "id,name,age\n1,Ann\n2,Bob,3\n", `{id:1,name:Ann,age:}{id:2,name:Bob,age:3}`, "2 a row with"},
		{"a.csv", "id,name\n1,Ann\n\nExported in May\n", `{id:1,name:Ann}{id:Exported in May,name:}`, "4 a row with"},
		{"a.csv", "id,text,\n1,a,\n,,\n3,c,check\n4,d,\n", `{id:1,text:a}{id:3,text:c,column_3:check}{id:4,text:d}`, "4 a cell with"},
		{"a.csv", "a,b,\nx,y,\n,,\nz,w,note\nu,v,\n", `{a:x,b:y}{a:z,b:w,column_3:note}{a:u,b:v}`, "4 a cell with"},
		{"a.csv", "words,\na,\nb,note\nc,\nd,\n", `{words:a}{words:b,column_2:note}{words:c}{words:d}`, "3 a cell with"},
		{"a.csv", "id,text\n1,a,,check\n2,b\n", `{id:1,text:a,column_4:check}{id:2,text:b}`, "2 a cell with"},
		{"a.csv", "id,name\n1,\n2,Bob\n,\nExported in May,\n", `{id:1,name:}{id:2,name:Bob}{id:Exported in May,name:}`, "5 a last row"},
		{"a.jsonl", "{\"a\":1}\r{\"a\":2}\r", `{a:1}{a:2}`, ""},
		{"a.jsonl", "[\n{\"a\":1},\n{\"a\":2}]", `{a:1}{a:2}`, ""},
		{"a.json", "\n{\n\"a\": 1\n}\n", `{a:1}`, "2 a file that"},
		{"a.json", "{\"a\":1}\r\n{\"a\":2}\r\n", `{a:1}{a:2}`, ""},
	} {
		var warned []string
		f := File{Path: filepath.Join(t.TempDir(), c.name), Warn: func(line int, what string) {
			warned = append(warned, fmt.Sprint(line, " ", strings.Join(strings.Fields(what)[:3], " ")))
		}}
		check.OK(t, os.WriteFile(f.Path, []byte(c.text), 0o666))
		got, _, err := readFile(f)
		got = strings.NewReplacer(`\"`, `'`, `"`, "").Replace(got)
		check.True(t, err == nil && got == c.want && strings.Join(warned, ";") == c.warned, "%q: %s, %q, %v", c.text, got, warned, err)
	}
}

func TestANamedEncoding(t *testing.T) {
	for _, c := range [][3]string{
		{"Windows-1252", "a\nZo\xeb \x80\n", `{"a":"Zoë €"}`},
		{"cp1252", "\ufeffa\nZoë\n", `{"a":"Zoë"}`},
		{"utf-16le", "a\x00\n\x00\xeb\x00", `{"a":"ë"}`},
		{"utf8", "a\nZo\xeb\n", ":2: the text is not UTF-8"},
		{"ansi", "a\nb\n", `--encoding "ansi" is not known; use a name such as windows-1252`},
	} {
		f := File{Path: filepath.Join(t.TempDir(), "a.csv"), Encoding: c[0]}
		check.OK(t, os.WriteFile(f.Path, []byte(c[1]), 0o666))
		check.Contains(t, fmt.Sprint(readFile(f)), c[2])
	}
}
