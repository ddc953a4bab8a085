package openaiapi

import (
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAnEmbeddingMustBeAList(t *testing.T) {
	for value, want := range map[string]mesh.Code{` [0.5]`: mesh.OK, `null`: mesh.Internal, `{"error":"busy"}`: mesh.Internal} {
		for _, packed := range []bool{false, true} {
			list := &vectors{packed: packed, count: func(int) error { return nil }}
			err := list.add(dispatcher.Event{Kind: dispatcher.EventValue, Port: model.Embeddings, Chunk: mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(value)}})
			check.True(t, mesh.CodeOf(err) == want, "%s, packed: %v, gives %v", value, packed, err)
		}
	}
}
