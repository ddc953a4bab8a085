//go:build unix

package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

var topologies = map[string]meshtest.Topology{
	"super-cluster": meshtest.SuperCluster, "leaf": meshtest.Leaf, "leaf without JetStream": meshtest.LeafWithoutJetStream,
}

// awaitWorkers waits until a site knows of that many workers, which shows that
// their subscriptions have reached it.
func awaitWorkers(t testing.TB, site *meshtest.Mesh, count int) {
	t.Helper()
	for catalog, err := range site.Discovery().Watch(check.Context(t)) {
		if check.OK(t, err); len(catalog.Workers) == count {
			return
		}
	}
}

func TestTwoSitesAreOneMesh(t *testing.T) {
	t.Parallel()
	for name, topology := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			near := meshtest.Start(t, meshtest.Config{Topology: topology})
			for i, site := range []*meshtest.Mesh{near, near.Remote()} {
				t.Run(fmt.Sprint("from site ", i), func(t *testing.T) {
					other := site.Remote()
					w := other.AddWorker(worker.Config{}, samples.Bindings()...)
					awaitWorkers(t, site, 1)
					testStreamOverACut(t, site)
					testDurableAcross(t, site)
					testLocalFirst(t, site, w.ID())
					check.OK(t, w.Close())
					awaitWorkers(t, site, 0)
				})
			}
		})
	}
}

func testStreamOverACut(t *testing.T, site *meshtest.Mesh) {
	stream := converse(t, site)
	site.CutLink()
	mark := stream.sent.Load()
	check.Eventually(t, "values are sent into the cut", func() bool { return stream.sent.Load() > mark+100 })
	site.MendLink()
	stream.endsExactly()
}

func testDurableAcross(t *testing.T, site *meshtest.Mesh) {
	ctx, data := check.Context(t), mesh.Chunk{Data: make([]byte, 3<<20)}
	id, err := dispatcher.Submit(ctx, site.Dispatcher(), samples.Echo, samples.EchoIn{Input: mesh.Values(data, data)}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	for _, from := range []*meshtest.Mesh{site, site.Remote()} {
		size := 0
		_, err = dispatcher.Await(ctx, from.Dispatcher(), samples.Echo, id, samples.EchoIn{Output: mesh.Each(func(_ context.Context, chunk mesh.Chunk) error {
			size += len(chunk.Data)
			return nil
		})})
		check.OK(t, err)
		check.Equal(t, size, 6<<20)
	}
}

func testLocalFirst(t *testing.T, site *meshtest.Mesh, distant string) {
	ctx, local := check.Context(t), site.AddWorker(worker.Config{Slots: 2}, samples.Bindings()...)
	runsOn := func(want string) {
		t.Helper()
		for range 10 {
			out, err := samples.Sleep.Invoke(ctx, site, samples.SleepIn{Duration: "0s"})
			check.OK(t, err)
			check.Equal(t, out.Worker, want)
		}
	}
	runsOn(local.ID())
	awaitWorkers(t, site.Remote(), 2)
	stdout, stderr, code := process.Run(t, nil, "doctor", "-s", site.URL(), "--js-domain", site.Transport().Domain, "--job-domain", site.Transport().JobDomain)
	check.True(t, code == 0, "%s%s", stdout, stderr)
	check.Contains(t, stdout, "a call to worker")
	for range 2 {
		check.OK(t, samples.Sleep.Start(ctx, site.Dispatcher().Worker(local.ID()), samples.SleepIn{Duration: "1h"}).WaitDispatch(ctx))
	}
	runsOn(distant)
	check.OK(t, local.Close())
	runsOn(distant)
}

func TestADistantPoolIsNotStarved(t *testing.T) {
	t.Parallel()
	// The way there and back is longer than a claim is held.
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Topology: meshtest.Leaf, LinkDelay: 550 * time.Millisecond})
	m.Remote().AddWorker(worker.Config{Slots: 4}, samples.Bindings()...)
	awaitWorkers(t, m, 1)
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() {
			if _, err := samples.Sleep.Invoke(ctx, m, samples.SleepIn{Duration: "0s"}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}

// BenchmarkDistantStream moves 256 MiB over a link with 80 ms of delay each way.
func BenchmarkDistantStream(b *testing.B) {
	for name, topology := range topologies {
		b.Run(name, func(b *testing.B) {
			m := meshtest.Start(b, meshtest.Config{Topology: topology, LinkDelay: 80 * time.Millisecond})
			m.Remote().AddWorker(worker.Config{}, samples.Bindings()...)
			awaitWorkers(b, m, 1)
			piece := make([]byte, 256<<10)
			_, _ = rand.Read(piece) // leaf links compress
			b.SetBytes(1024 * int64(len(piece)))
			for b.Loop() {
				_, err := samples.SHA256.Invoke(b.Context(), m, samples.SHA256In{Data: mesh.Values(slices.Repeat([][]byte{piece}, 1024)...)})
				check.OK(b, err)
			}
		})
	}
}

func TestTheDoctorFindsALeafWithAStoreOfItsOwn(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Topology: meshtest.Leaf})
	m.AddWorker(worker.Config{LiveOnly: true}, samples.Bindings()...)
	awaitWorkers(t, m.Remote(), 1)
	stdout, stderr, code := process.Run(t, nil, "doctor", "-s", m.Remote().URL())
	check.True(t, code == 0, "%s%s", stdout, stderr)

	w := m.AddWorker(worker.Config{}, samples.Bindings()...)
	awaitWorkers(t, m.Remote(), 2)
	stdout, _, code = process.Run(t, nil, "doctor", "-s", m.Remote().URL())
	check.Equal(t, code, 1)
	check.Contains(t, stdout, "stores them in edge, and worker "+w.ID()+" takes them from hub", "--job-domain")
}
