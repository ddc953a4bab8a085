package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
	"github.com/actionmesh/actionmesh/worker"
)

// startReviews serves the action that waits for a person, and returns what asks through
// it. A question is a durable call, so it outlasts this process and so does its answer.
func (n *node) startReviews(ctx context.Context) (ask func(context.Context, records.Question) (records.Review, error), err error) {
	registry := mesh.NewRegistry(records.AskReview.Bind(records.WaitForReview))
	if n.worker, err = worker.Start(ctx, n.conn, registry, worker.Config{}); err != nil {
		return nil, err
	}
	n.onClose(func() { _ = n.worker.Close() })
	var printing sync.Mutex
	return func(ctx context.Context, q records.Question) (records.Review, error) {
		id, err := dispatcher.Submit(ctx, n.dispatcher, records.AskReview, q, dispatcher.SubmitOptions{Key: q.Key})
		if err != nil {
			return records.Review{}, err
		}
		printing.Lock()
		fmt.Fprintf(n.Err, "%s waits for a review of %s, in the console or with: actionmesh signal %s review '{\"approved\":true}'\n",
			q.Action, printable(placeOf(q.File, q.Line)), id)
		printing.Unlock()
		return dispatcher.Await(ctx, n.dispatcher, records.AskReview, id, q)
	}, nil
}
