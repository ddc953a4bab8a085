package agent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

func Example() {
	type Config struct{ Greeting string }
	type Visitor struct{ Language string }

	greeter, err := agent.New(agent.Spec[Config, Visitor]{
		Name: "greeter", Version: "1.0.0", Config: Config{Greeting: "Hello"},
		Identify: func(ctx context.Context) (Visitor, error) {
			language, _ := mesh.FromContext(ctx).Header("x-language")
			return Visitor{language}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	greet := mesh.Define[string, string]("greet")
	registry := mesh.NewRegistry(agent.Tool(greeter, greet, func(_ context.Context, call *agent.Call[Config, Visitor], name string) (string, error) {
		return fmt.Sprintf("%s, %s (%s)", call.Config.Greeting, name, call.Identity.Language), nil
	}))

	fmt.Println(greet.Invoke(context.Background(), registry, "Ada", mesh.WithHeader("x-language", "en")))
	// Output: Hello, Ada (en) <nil>
}
