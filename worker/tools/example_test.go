package tools_test

import (
	"context"
	"fmt"
	"log"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// A Go program calls a Python tool. worker.Start would serve the same registry
// on the mesh.
func ExampleLoad() {
	ctx := context.Background()
	set, err := tools.Load(ctx, tools.Config{Dirs: []string{"../../examples/tools"}})
	if err != nil {
		log.Fatal(err)
	}
	defer set.Close()
	registry := mesh.NewRegistry(set.Bindings()...)

	type in struct {
		Data map[string]string `json:"data"`
	}
	type out struct {
		Result map[string]string `json:"result"`
	}
	answer, err := mesh.Define[in, out]("slug").Invoke(ctx, registry, in{map[string]string{"title": "Hello World"}})
	fmt.Println(answer.Result["slug"], err)
}
