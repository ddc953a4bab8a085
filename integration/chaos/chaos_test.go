//go:build unix

package chaos

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/transport"
)

var (
	calls   = flag.Int("calls", 4000, "how many calls to make")
	faults  = flag.Int("faults", 8, "how many faults to inject")
	brokers = flag.Int("brokers", 1, "1 for a lone broker, or 3 for a cluster")
	lease   = flag.Duration("lease", 2*time.Second, "the lease of every peer")
	seed    = flag.Uint64("seed", 1, "picks the faults")
	role    = flag.String("role", "", "be another process of a run, with the URL and the argument that follow")
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	flag.Parse()
	var err error
	switch *role {
	case "":
		goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
	case "worker":
		err = runWorker(flag.Arg(0), flag.Arg(1))
	default:
		err = runRole(*role, flag.Arg(0), flag.Arg(1))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// A world is brokers, a proxy before each, and workers that connect through those.
type world struct {
	t       *testing.T
	random  *rand.Rand
	cluster *process.Cluster
	proxies []*proxy.Proxy
	url     string
	journal string
	workers [3]*process.Process
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(*seed, 0)), cluster: process.StartCluster(t, *brokers, ""), journal: filepath.Join(t.TempDir(), "journal")}
	check.OK(t, os.WriteFile(w.journal, nil, 0o600))
	var urls []string
	for _, address := range w.cluster.Addrs {
		p, err := proxy.Start(address, 0)
		check.OK(t, err)
		t.Cleanup(p.Close)
		w.proxies, urls = append(w.proxies, p), append(urls, p.Addr())
	}
	w.url = strings.Join(urls, ",")
	for i := range w.workers {
		w.startWorker(i)
	}
	return w
}

func (w *world) startWorker(i int) {
	w.workers[i] = process.Other(w.t, os.Args[0], "-role", "worker", "-lease", lease.String(), w.url, w.journal).Begin()
	w.workers[i].Await("is ready")
}

// inject does the nth fault, lets it last, and mends it.
func (w *world) inject(n int) {
	i, b := w.random.IntN(len(w.workers)), w.random.IntN(*brokers)
	last := func() { time.Sleep(time.Duration(w.random.Int64N(int64(*lease) * 3 / 2))) }
	freeze := func(p *process.Process) {
		p.Signal(syscall.SIGSTOP)
		last()
		p.Signal(syscall.SIGCONT)
	}
	kinds := []func(){
		func() { w.workers[i].Kill(); w.startWorker(i) },
		func() { freeze(w.workers[i]) },
		func() { w.workers[i].Signal(syscall.SIGTERM); w.workers[i].Exit(); w.startWorker(i) },
		func() { w.cluster.Nodes[b].Kill(); last(); w.cluster.Restart(b) },
		func() { freeze(w.cluster.Nodes[b]) },
		w.proxies[b].Drop,
		func() { w.proxies[b].Cut(); last(); w.proxies[b].Mend() },
		func() { w.proxies[b].Freeze(); last(); w.proxies[b].Mend() },
	}
	if n >= len(kinds) { // every kind comes once
		n = w.random.IntN(len(kinds))
	}
	kinds[n]()
}

// use returns what the caller and each worker hold.
func (w *world) use(d *dispatcher.Dispatcher) []usage {
	own, _ := useOf(w.t.Context(), struct{}{})
	all := []usage{own}
	for _, p := range w.workers {
		var used usage
		check.Eventually(w.t, "a worker says what it holds", func() bool {
			var err error
			used, err = measure.Invoke(w.t.Context(), d.Worker(p.Await(`worker (\S+) is`)), struct{}{})
			return err == nil
		})
		all = append(all, used)
	}
	return all
}

func TestChaos(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs for half a minute")
	}
	w := newWorld(t)
	conn, err := transport.Connect(t.Context(), w.url, transport.Config{Lease: *lease})
	check.OK(t, err)
	defer conn.Close()
	d, err := dispatcher.New(conn, dispatcher.Config{})
	check.OK(t, err)
	outcomes, js := make([]outcome, *calls), w.cluster.JetStream()
	baseline := w.use(d)

	// Each fault comes in the middle of its share of the calls.
	var next, allowed atomic.Int64
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			for n := next.Add(1) - 1; n < int64(*calls); n = next.Add(1) - 1 {
				for n >= allowed.Load() {
					time.Sleep(time.Millisecond)
				}
				outcomes[n] = call(d, int(n))
			}
		})
	}
	for n, share := 0, int64(*calls / *faults); n < *faults; n++ {
		for allowed.Add(share); next.Load() < allowed.Load()-share/2; {
			time.Sleep(time.Millisecond)
		}
		w.inject(n)
	}
	allowed.Store(int64(*calls))
	callers.Wait()
	judge(t, outcomes, w.journal)
	clear(outcomes)

	var now []usage
	var stored uint64
	defer func() {
		t.Logf("caller and workers held %v before and %v after; the mailboxes and queues hold %d bytes", baseline, now, stored)
	}()
	for began, settled := time.Now(), false; !settled; time.Sleep(time.Second) {
		check.True(t, time.Since(began) < 3*time.Minute, "the mesh has not come back to its baseline")
		now, stored, settled = w.use(d), 0, true
		for i := range now {
			// Slack for the pullers of the queues, and for remembered peers.
			settled = settled && now[i].Goroutines <= baseline[i].Goroutines+32 && now[i].HeapKiB <= baseline[i].HeapKiB+4096
		}
		streams := js.ListStreams(t.Context())
		for info := range streams.Info() {
			if !strings.Contains(info.Config.Name, "_job_") {
				stored += info.State.Bytes
			}
		}
		settled = settled && streams.Err() == nil && (stored == 0 || *faults <= 8) // a dead peer's mailbox lasts a minute
	}
}
