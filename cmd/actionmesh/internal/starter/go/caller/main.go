// Command caller calls the action with its arguments, and prints each word as it comes.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/starter/go/words"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("give some words as arguments")
	}
	if err := call(context.Background(), strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func call(ctx context.Context, text string) error {
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return err
	}
	_, err = words.Action.Invoke(ctx, d, words.In{Text: text, Words: mesh.Each(show)})
	return err
}

func show(_ context.Context, word string) error {
	_, err := fmt.Println(word)
	return err
}
