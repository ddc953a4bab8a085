// Command media compresses standard input on a worker, which may be at another
// site. It uses the broker at NATS_URL.
//
//	media < film.y4m > film.y4m.gz
//	media -submit KEY < film.y4m
//	media -fetch ID > film.y4m.gz
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/transport"
)

var (
	key    = flag.String("submit", "", "store a durable call under this key, and print its id")
	id     = flag.String("fetch", "", "write the result of the durable call with this id")
	domain = flag.String("job-domain", "", "the JetStream domain of durable calls")
)

func main() {
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatal("the file goes on standard input")
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{JobDomain: *domain})
	if err != nil {
		return err
	}
	defer conn.Close()
	d, err := dispatcher.New(conn, dispatcher.Config{})
	switch {
	case err != nil:
		return err
	case *key != "":
		id, err := submit(ctx, d, *key, os.Stdin)
		if err == nil {
			fmt.Println(id)
		}
		return err
	case *id != "":
		result, err := fetch(ctx, d, *id)
		if err == nil {
			_, err = os.Stdout.Write(result)
		}
		return err
	}
	defer fmt.Fprintln(os.Stderr)
	return compress(ctx, d, os.Stdout, os.Stdin, func(size int) { fmt.Fprintf(os.Stderr, "\r%d KiB", size>>10) })
}
