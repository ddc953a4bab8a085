package portfile_test

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestEveryLineEndGivesTheSameLines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text string
		for range random.IntN(10) {
			text += []string{"a", "é", "\r", "\n", "\r\n"}[random.IntN(5)]
		}
		var want []string
		for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
			want = append(want, strings.TrimSuffix(line, "\n"))
		}
		for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var got []string
			check.OK(t, portfile.File{Reader: reader}.Values(mesh.Port{Type: "text/plain"}, func(line mesh.Chunk) error {
				got = append(got, string(line.Data))
				return nil
			}))
			check.Equal(t, got, want)
		}
	}
}

func TestALineThatAnErrorCutsIsNoValue(t *testing.T) {
	var got []string
	cut := portfile.File{Reader: io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(io.ErrUnexpectedEOF))}
	err := cut.Values(mesh.Port{Type: "text/plain"}, func(line mesh.Chunk) error {
		got = append(got, string(line.Data))
		return nil
	})
	check.True(t, err == io.ErrUnexpectedEOF, "the error is %v", err)
	check.Equal(t, got, []string{"whole"})
}
