package a11_test

import (
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/moving"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAMoveIsInvisible(t *testing.T) {
	t.Parallel()
	url, _ := serveOn(t, moving.Mesh(t), gateway.Config{})
	c := dial(t, url)
	check.OK(t, c.run(action("1", "spell"), only("1#text", mesh.TypeText, "a b c")))
	check.Equal(t, c.node("1#words").texts(), []string{"a", "b", "c"})
	check.Equal(t, c.node("1#output").texts(), []string{"3"})
}
