package step_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

var Summarise = mesh.Define[[]string, string]("summarise")

var Report = mesh.Define[string, string]("report", mesh.WithSteps())

func report(ctx context.Context, topic string) (string, error) {
	hits, err := step.Run(ctx, "search", func(ctx context.Context) ([]string, error) { return search(ctx, topic) })
	if err != nil {
		return "", err
	}
	text, err := step.Call(ctx, "summarise", Summarise, hits)
	if err != nil {
		return "", err
	}
	approved, err := step.Wait[bool](ctx, "approve", step.WithPrompt("Publish this? "+text))
	if err != nil || !approved {
		return "", err
	}
	return text, step.Sleep(ctx, "embargo", 48*time.Hour)
}

func search(_ context.Context, topic string) ([]string, error) {
	return []string{"all", "about", topic}, nil
}

// A local call runs the steps with nothing stored, up to the first wait for a signal.
func Example() {
	registry := mesh.NewRegistry(Report.Bind(report), Summarise.Bind(func(_ context.Context, hits []string) (string, error) {
		fmt.Println("summarising", hits)
		return strings.Join(hits, " "), nil
	}))
	_, err := Report.Invoke(context.Background(), registry, "otters")
	if err == nil {
		log.Fatal("only a durable call can wait")
	}
	fmt.Println(mesh.CodeOf(err))
	// Output:
	// summarising [all about otters]
	// FAILED_PRECONDITION
}
