// Package words has the contract that callers and workers share, and its handler.
package words

import (
	"context"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

// In has one value that goes in, and a stream that comes out.
type In struct {
	Text  string              `json:"text"`
	Words mesh.Writer[string] `json:"words"`
}

// Action streams the words of a text, and returns how many there were.
var Action = mesh.Define[In, int]("words", mesh.WithDescription("Streams the words of a text."))

// Handle runs one call of [Action].
func Handle(ctx context.Context, in In) (int, error) {
	words := strings.Fields(in.Text)
	for _, word := range words {
		if err := in.Words.Put(ctx, word); err != nil {
			return 0, err // the caller has gone
		}
	}
	return len(words), nil
}
