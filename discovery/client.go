package discovery

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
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

// Schemas returns those that the workers of an action have, the commonest first and
// as callers see them. It asks as [Get] does.
func Schemas(ctx context.Context, conn *transport.Conn, action string) (schemas []*mesh.Schema, _ error) {
	catalog, err := Get(ctx, conn)
	if err != nil {
		return nil, err
	}
	for _, found := range catalog.Actions {
		if found.Schema.Name != action {
			continue
		}
		for _, schema := range found.Schemas() {
			schema = schema.Clone()
			schema.Inputs = slices.DeleteFunc(schema.Inputs, func(port mesh.Port) bool { return port.Autofilled })
			schemas = append(schemas, schema)
		}
	}
	return schemas, nil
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
