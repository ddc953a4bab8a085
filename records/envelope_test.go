package records

import (
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestRowsPastTheCountedOnesStayDistinct(t *testing.T) {
	f := sourceFile{name: "a", seen: make(map[[8]byte]uint32, countedRows)}
	for i := range countedRows - 1 {
		f.seen[[8]byte{byte(i), byte(i >> 8), byte(i >> 16)}] = 1
	}
	for _, c := range [][2]string{{`{"n":1}`, "1"}, {`{"n":2}`, "-1"}, {`{"n":2}`, "-2"}, {`{"n":1}`, "2"}} {
		check.Equal(t, f.row(1, c[0]).SourceGUID, newID("source", "a", c[1], c[0]))
	}
	check.Equal(t, len(f.seen), countedRows)
}
