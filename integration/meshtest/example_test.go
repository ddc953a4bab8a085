package meshtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// t is that of the test.
var t *testing.T

func ExampleWorker_Kill() {
	stall := mesh.Define[string, string]("stall")
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	w := m.AddWorker(worker.Config{}, stall.Bind(func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}))
	call := stall.Start(t.Context(), m, "hello")
	if err := call.WaitDispatch(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.Kill()
	if _, err := call.Wait(t.Context()); mesh.CodeOf(err) != mesh.Unavailable {
		t.Fatalf("got %v", err)
	}
}
