package meshtest_test

import (
	"context"
	"flag"
	"fmt"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

const parallel = 32

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", fmt.Sprint(parallel))
	goleak.VerifyTestMain(m)
}

func TestParallelMeshesKeepApart(t *testing.T) {
	number := mesh.Define[struct{}, int]("number")
	for n := range parallel {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			binding := number.Bind(func(context.Context, struct{}) (int, error) { return n, nil })
			m := meshtest.New(t, binding)
			m.AddWorker(worker.Config{Slots: 1}, binding)
			for i := range 20 {
				if i == 10 {
					check.OK(t, m.Workers()[0].Drain(t.Context()))
				}
				got, err := number.Invoke(check.Context(t), m, struct{}{})
				check.OK(t, err)
				check.Equal(t, got, n)
			}
			listed, err := mesh.ListActions.Invoke(check.Context(t), m, mesh.ListRequest{})
			check.OK(t, err)
			check.Equal(t, len(listed.Document.Actions), 1)
			m.Workers()[1].Kill()
		})
	}
}
