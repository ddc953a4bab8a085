package words

import (
	"context"
	"slices"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestWords(t *testing.T) {
	m := meshtest.New(t, Action.Bind(Handle)) // a real broker and worker
	var got []string
	collect := mesh.Each(func(_ context.Context, word string) error {
		got = append(got, word)
		return nil
	})
	count, err := Action.Invoke(t.Context(), m, In{Text: "one two", Words: collect})
	if err != nil || count != 2 || !slices.Equal(got, []string{"one", "two"}) {
		t.Fatalf("got %q and %d, with the error %v", got, count, err)
	}
}
