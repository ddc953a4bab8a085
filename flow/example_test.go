package flow_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/mesh"
)

func ExampleFlow_Invoke() {
	ctx, source := context.Background(), []byte(`
flow greet {
  in  name:  string
  out reply: string
  "Hello, " then name then "!" -> reply
  drain reply
}`)
	program, err := flow.Compile("greet.flow", source)
	if err != nil {
		log.Fatal(err)
	}
	registry := mesh.NewRegistry(program.Bindings()...)

	greet, err := program.Flow("greet")
	if err != nil {
		log.Fatal(err)
	}
	var out struct{ Reply string }
	err = greet.Invoke(ctx, registry, map[string]string{"name": "Ada"}, &out)
	fmt.Println(out.Reply, err)
	// Output: Hello, Ada! <nil>
}

func ExampleProgram_Bindings() {
	program, _ := flow.Compile("shout.flow", []byte(`
flow shout {
  in  input:  string
  out output: string
  u = run upper(input: trim(input))
  u.output -> output
}`))
	upper := mesh.Func("upper", func(_ context.Context, text string) (string, error) { return strings.ToUpper(text), nil })
	registry := mesh.NewRegistry(append(program.Bindings(), upper)...)

	fmt.Println(mesh.Define[string, string]("shout").Invoke(context.Background(), registry, " hello "))
	// Output: HELLO <nil>
}

func ExampleCompile() {
	_, err := flow.Compile("top.flow", []byte(`flow top {
  in  scores: integer stream
  out best:   integer stream
  scores | sort desc | frist 3 -> best
}`))
	fmt.Println(err)
	// Output: top.flow:4:24: unknown stage "frist"; did you mean "first"?
}

func ExampleMetaActions() {
	type request struct {
		Source string `json:"source"`
	}
	type result struct {
		Outputs map[string]int `json:"outputs"`
	}
	registry := mesh.NewRegistry(flow.MetaActions(flow.MetaConfig{})...)

	fmt.Println(mesh.Define[request, result]("flow_run").Invoke(context.Background(), registry, request{`flow {
  out n: integer
  split("to be or not") | flatten | count -> n
}`}))
	// Output: {map[n:4]} <nil>
}
