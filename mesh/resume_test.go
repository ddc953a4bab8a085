package mesh_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

type Recital struct {
	Text  string              `json:"text"`
	Words mesh.Writer[string] `json:"words"`
}

var Recite = mesh.Define[Recital, struct{}]("recite", mesh.Resumable())

func recite(ctx context.Context, in Recital) (none struct{}, _ error) {
	words := strings.Fields(in.Text)
	for _, err := range in.Words.Delivered(ctx) { // none, unless the call has moved
		if err != nil {
			return none, err
		}
		words = words[1:]
	}
	for _, word := range words {
		if err := in.Words.Put(ctx, word); err != nil {
			return none, err
		}
	}
	return none, nil
}

func ExampleWriter_Delivered() {
	show := mesh.Each(func(_ context.Context, word string) error {
		fmt.Println(word)
		return nil
	})
	if _, err := Recite.Invoke(context.Background(), mesh.NewRegistry(Recite.Bind(recite)), Recital{"once upon", show}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// once
	// upon
}
