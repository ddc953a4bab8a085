package wsapi

import (
	"testing"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/moving"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAMoveIsInvisible(t *testing.T) {
	t.Parallel()
	sdk := openOn(t, moving.Mesh(t), door.Config{}, 0).dial("")
	shape := wire.Shape{Action: "spell", Inputs: []string{"text"}, Outputs: []string{"words"}, StreamingOutputs: []string{"words"}}
	sdk.Send(wire.Frame{Kind: wire.Start, Ref: 1, Shape: shape.Append(nil)}, data(1, mesh.TypeText, "a b c"), end(1))
	var words string
	for len(words) < 3 {
		f := sdk.Expect(wire.Data, -1)
		run, err := exchange.SegmentOf(&f, mesh.TypeText)
		check.OK(t, err)
		for value := range run.Values {
			words += string(value.Data)
		}
	}
	check.Equal(t, words, "abc")
	check.OK(t, sdk.Finished(1))
}
