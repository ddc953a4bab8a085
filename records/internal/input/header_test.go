package input

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestTitlesAreSkipped(t *testing.T) {
	for _, title := range []string{
		"Exported,2024-03-01\n\n", "Reviews, March 2024\n", "Report:,March\n", "Sales report,,2024-03-01\n,,\n", "Sales report,,2024-03-01\n",
		"Report\nFrom:,May\nTo:,June\n\n", "Report, 2024\nby Ann\n\n", "# a\n# b\n# c\n# d\n# e\n", ",,Report\n", "\ufeff\ufeff",
	} {
		got, _, err := read(t, "a.csv", title+"id,text\n1,a\n2,b\n")
		check.True(t, err == nil && got == `{"id":"1","text":"a"}{"id":"2","text":"b"}`, "%q: %s, %v", title, got, err)
	}
}

func TestHeadersAreNotTakenForTitles(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n\nx,y\nz,1\n":               `{"a":"x","b":"y"}{"a":"z","b":"1"}`,
		"a,2024\n\nx,1\nz,2\n":            `{"a":"x","2024":"1"}{"a":"z","2024":"2"}`,
		"a,b\nx,n/a\nz,1\n":               `{"a":"x","b":"n/a"}{"a":"z","b":"1"}`,
		"# From: May\n# To: June\na\nx\n": `{"a":"x"}`,
		"# of items\n3\n":                 `{"# of items":"3"}`,
		"Rivers,\na,b\nx,y\n":             `{"a":"x","b":"y"}`,
		"First name\nann\nbob\n":          `{"First name":"ann"}{"First name":"bob"}`,
		"Name;Preis, EUR\nA;1,50\n":       `{"Name":"A","Preis, EUR":"1,50"}`,
		"a,b\r\r\n1,x\r\r\n2,y\r\r\n":     `{"a":"1","b":"x"}{"a":"2","b":"y"}`,
		"a,b\r1,\"x\ny\"\r2,z\r":          `{"a":"1","b":"x\ny"}{"a":"2","b":"z"}`,
	} {
		got, _, err := read(t, "a.csv", text)
		check.True(t, err == nil && got == want, "%q: %s, %v", text, got, err)
	}
}

func TestCleanFilesAreRead(t *testing.T) {
	for _, c := range [][3]string{
		{"a.csv", ",name,age\n0,Ann,31\n1,Bob,42\n", `{"index":"0","name":"Ann","age":"31"}{"index":"1","name":"Bob","age":"42"}`},
		{"a.csv", ",text\n0,a\n1,b\n", `{"index":"0","text":"a"}{"index":"1","text":"b"}`},
		{"a.csv", "GDP,,\n,2019,2020\nFR,1,2\nES,3,4\n", `{"index":"FR","2019":"1","2020":"2"}{"index":"ES","2019":"3","2020":"4"}`},
		{"a.csv", ",a,b\n,x,y\n", `{"a":"x","b":"y"}`},
		{"a.csv", "Land,2019\nAW,n/a\nFR,1\n", `{"Land":"AW","2019":"n/a"}{"Land":"FR","2019":"1"}`},
		{"a.csv", "0,1,2\na,b,c\nd,4,5\n", `{"0":"a","1":"b","2":"c"}{"0":"d","1":"4","2":"5"}`},
		{"a.csv", "key,val\nname,Bob\nage,3\n", `{"key":"name","val":"Bob"}{"key":"age","val":"3"}`},
		{"a.csv", "Score\nNA\n2\n", `{"Score":"NA"}{"Score":"2"}`},
		{"a.csv", "query\ndue date\nhats\n", `{"query":"due date"}{"query":"hats"}`},
		{"a.csv", "title\nA | B\nC | D\n", `{"title":"A | B"}{"title":"C | D"}`},
		{"a.csv", "L, cm;M, kg\n1,5;2,5\n", `{"L, cm":"1,5","M, kg":"2,5"}`},
		{"a.tsv", "text\nyes, please\nno, thanks\n", `{"text":"yes, please"}{"text":"no, thanks"}`},
		{"a.tsv", "a\tb\n5\" x\tsay \"hi\"\ny\tz\n", `{"a":"5\" x","b":"say \"hi\""}{"a":"y","b":"z"}`},
	} {
		got, _, err := read(t, c[0], c[1])
		check.True(t, err == nil && got == c[2], "%q: %s, %v", c[1], got, err)
	}
}

func TestRowsThatCouldBeDataAreNeverSkipped(t *testing.T) {
	const doubt = ":1: this could be a title above a header on line "
	for text, want := range map[string]string{
		"words\na\nb\nprice,quality\nc\nd\n":              `:4: cell 2, "quality", has no name`,
		"a,b\n1,2\n\nid,x,y\n3,4,5\n":                     doubt + "4",
		"a,b,\n\nx,y,note\nz,w,note\n":                    doubt + "3",
		"Exported,2024-03-01\n\na,b\nx,y\n":               doubt + "3",
		"Tags\nred;blue\ngreen;red\n":                     doubt + "2",
		"colours\nred\nred;blue\ngreen;red\n":             doubt + "3",
		"Reviews\nMarch\n\ntext\ngood\n":                  doubt + "4",
		"Metric,2019,2020\nStatus,on,off\nA,1,2\nB,3,4\n": doubt + "2",
		"Metric,2024\nStatus,on\nA,1\nB,3\n":              doubt + "2",
		",Home,Away\nregion,won,lost\nN,1,2\n":            doubt + "2",
		"Preis\n1,50\n2,75\n":                             doubt + "2",
		"Customer reviews\ntext\ngood\n":                  doubt + "2",
	} {
		_, _, err := read(t, "a.csv", text)
		check.True(t, strings.Contains(fmt.Sprint(err), want), "%q: %v", text, err)
	}
}

func TestHeaderLineSettlesIt(t *testing.T) {
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{"price\n1,50\n2,75\n", 1, `{"price":"1,50"}{"price":"2,75"}[2 3] <nil>`},
		{"Konto;\"DE\"1\r\nZeit;Jan\r\n\r\na;b;c\r\nx;1,5;z\r\n", 4, `{"a":"x","b":"1,5","c":"z"}[5] <nil>`},
		{"title\na;b\nx;y\n", 2, `{"a":"x","b":"y"}[3] <nil>`},
		{"sep=|\nTitle\na|b,c\nx|y,z\n", 3, `{"a":"x","b,c":"y,z"}[4] <nil>`},
		{"Title\n\na\nx\n", 2, ":2: --header-line names this line, which is empty"},
		{"a\nx\n", 9, ":9: --header-line names this line, which is empty"},
	} {
		f := File{Path: filepath.Join(t.TempDir(), "a.csv"), HeaderLine: c.line}
		check.OK(t, os.WriteFile(f.Path, []byte(c.text), 0o666))
		check.Contains(t, fmt.Sprint(readFile(f)), c.want)
	}
}
