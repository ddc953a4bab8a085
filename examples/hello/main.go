// Command hello serves an action and calls it, over the broker at NATS_URL.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type In struct {
	Text  string              `json:"text"`  // one value in
	Words mesh.Writer[string] `json:"words"` // a stream out
}

var Split = mesh.Define[In, int]("split") // callers and workers share this

func split(ctx context.Context, in In) (count int, _ error) {
	for word := range strings.FieldsSeq(in.Text) {
		if err := in.Words.Put(ctx, word); err != nil {
			return count, err // the caller has gone
		}
		count++
	}
	return count, nil
}

func show(_ context.Context, word string) error {
	_, err := fmt.Println(word)
	return err
}

func run(ctx context.Context, url string) error {
	conn, err := transport.Connect(ctx, url, transport.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()

	// In each worker:
	w, err := worker.Start(ctx, conn, mesh.NewRegistry(Split.Bind(split)), worker.Config{Slots: 8})
	if err != nil {
		return err
	}

	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return err
	}
	// In a caller:
	count, err := Split.Invoke(ctx, d, In{Text: "hello mesh", Words: mesh.Each(show)})
	if err != nil {
		return err
	}
	fmt.Println(count, "words")
	return w.Drain(ctx)
}

func main() {
	if err := run(context.Background(), os.Getenv("NATS_URL")); err != nil {
		log.Fatal(err)
	}
}
