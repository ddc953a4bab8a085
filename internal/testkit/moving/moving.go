// Package moving gives tests a call that goes from worker to worker.
package moving

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

type spellIn struct {
	Text  string              `json:"text"`
	Words mesh.Writer[string] `json:"words"`
}

var spell = mesh.Define[spellIn, int]("spell", mesh.Resumable())

// Mesh returns a mesh for one call of "spell", which streams the three words of its input
// "text" on "words", and returns how many workers it has had. Each writes one word. The
// first is then drained, and the second is killed.
func Mesh(t *testing.T) *meshtest.Mesh {
	m := meshtest.Start(t, meshtest.Config{Lease: time.Hour})
	spoke := make(chan string, 3)
	handler := spell.Bind(func(ctx context.Context, in spellIn) (int, error) {
		said := 0
		for _, err := range in.Words.Delivered(ctx) {
			if err != nil {
				return 0, err
			}
			said++
		}
		attempt := mesh.FromContext(ctx).Attempt()
		if attempt > 1 && said == 0 {
			return 0, errors.New("the first word was not delivered, so the move shows nothing")
		}
		for _, word := range strings.Fields(in.Text)[said:attempt] {
			if err := in.Words.Put(ctx, word); err != nil {
				return 0, err
			}
		}
		if attempt == 3 {
			return attempt, nil
		}
		// The word must have left before its worker is stopped.
		for words := (*queue.Queue)(mesh.FromContext(ctx).Output("words")); words.State().Held.Chunks > 0; {
			if !wait.Sleep(ctx, time.Millisecond) {
				return 0, ctx.Err()
			}
		}
		spoke <- worker.ID(ctx)
		<-ctx.Done()
		return 0, ctx.Err()
	})
	workers := map[string]*meshtest.Worker{}
	for range 3 {
		w := m.AddWorker(worker.Config{}, handler)
		workers[w.ID()] = w
	}
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for _, stop := range []func(*meshtest.Worker){
			func(w *meshtest.Worker) { _ = w.Drain(t.Context()) }, // the call shows whether it has worked
			(*meshtest.Worker).Kill,
		} {
			select {
			case id := <-spoke:
				stop(workers[id])
			case <-t.Context().Done():
				return
			}
		}
	}()
	return m
}
