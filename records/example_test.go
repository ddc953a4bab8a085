package records_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

// The tools of the example workflow, in Go.
func Example() {
	type review struct{ Source struct{ Text string } }
	type sentence struct {
		Sentence string `json:"sentence"`
	}
	split := records.Tool("split_sentences", func(_ context.Context, r review) (rows []sentence, _ error) {
		for text := range strings.SplitSeq(strings.TrimSuffix(r.Source.Text, "."), ". ") {
			rows = append(rows, sentence{text})
		}
		return rows, nil
	})
	distinct := records.FileTool("drop_repeats", func(_ context.Context, items []sentence) (rows []records.Row[sentence], _ error) {
		seen := map[sentence]bool{}
		for i, item := range items {
			if !seen[item] {
				seen[item], rows = true, append(rows, records.Derived(item, i))
			}
		}
		return rows, nil
	})
	count := records.FileTool("count_sentences", func(_ context.Context, items []sentence) ([]records.Row[map[string]int], error) {
		return []records.Row[map[string]int]{records.Aggregate(map[string]int{"sentences": len(items)})}, nil
	})

	workflow, err := records.Load("../examples/records/reviews.yml")
	if err != nil {
		log.Fatal(err)
	}
	out, err := os.MkdirTemp("", "reviews")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(out)
	summary, err := workflow.Run(context.Background(), mesh.NewRegistry(split, distinct, count),
		records.Config{Input: "../examples/records/reviews.csv", Out: out})
	if err != nil {
		log.Fatal(err)
	}
	for _, action := range summary.Actions {
		fmt.Println(action.Name, action.State, action.Rows)
	}
	// Output:
	// sentences completed 6
	// distinct completed 4
	// totals completed 1
}
