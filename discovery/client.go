package discovery

import (
	"context"
	"iter"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/transport"
)

// servicePatience is how long Get waits for the service before it does without.
const servicePatience = 3 * time.Second

// Get returns the catalogue of the mesh. It asks the service or, where none
// answers, the workers themselves, which takes half a second.
func Get(ctx context.Context, conn *transport.Conn) (catalog *Catalog, err error) {
	d, err := dispatcher.New(conn, dispatcher.Config{})
	if err != nil {
		return nil, err
	}
	defer d.Close()
	attempt, cancel := context.WithTimeout(ctx, servicePatience)
	defer cancel()
	if answer, err := getCatalog.Invoke(attempt, d, struct{}{}); err == nil {
		return answer.Snapshot.catalog(), nil
	}
	if err := conn.Err(); err != nil {
		return nil, err // an empty catalogue would be a wrong answer
	}
	for catalog, err = range Watch(ctx, conn) {
		break
	}
	return catalog, err
}

// Watch yields the catalogue now and after each change: a worker that joins,
// leaves or expires, or has other actions or another load. A slow reader skips
// to the latest. It ends with an error, when ctx ends or conn closes.
func Watch(ctx context.Context, conn *transport.Conn) iter.Seq2[*Catalog, error] {
	return func(yield func(*Catalog, error) bool) {
		g, err := newAggregator(ctx, conn)
		if err != nil {
			yield(nil, err)
			return
		}
		defer g.close()
		g.watch(ctx, yield)
	}
}
