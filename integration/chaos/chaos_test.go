//go:build unix

package chaos

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

var (
	calls      = flag.Int("calls", 3000, "how many calls to make")
	callers    = flag.Int("callers", 64, "how many calls to make at once")
	plain      = flag.Int("plain", 1, "draw only one call in this many from the mix, and make the others short")
	faults     = flag.Int("faults", 24, "how many faults to inject")
	brokers    = flag.Int("brokers", 1, "1 for a lone broker, or 3 for a cluster")
	partitions = flag.Bool("partitions", false, "put brokers and workers in network namespaces, and part them too")
	lease      = flag.Duration("lease", time.Second, "the lease of every peer")
	retention  = flag.Duration("retention", 6*time.Second, "how long the store keeps a call that has ended")
	patience   = flag.Duration("patience", time.Minute, "after how long a call counts as hung")
	seed       = flag.Uint64("seed", 1, "picks the faults and the calls")
	onlyCalls  = flag.String("only-calls", "", "a regular expression for the kinds of calls in the mix")
	onlyFaults = flag.String("only-faults", "", "a regular expression for the kinds of faults")
	goOnly     = flag.Bool("go-only", false, "leave out gateways, the SDKs and the released version")
	noBaseline = flag.Bool("no-baseline", false, "do not wait until the processes and the stores are as they were")
	direct     = flag.String("direct", "", "where a worker of a run takes direct links")
	role       = flag.String("role", "", "be another process of a run, with the URL and the argument that follow")
)

func picks(pattern, name string) bool { return regexp.MustCompile(pattern).MatchString(name) }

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

func TestChaos(t *testing.T) {
	check.Long(t, "it runs for half a minute")
	var network *process.Network
	if *partitions {
		if network = process.Isolate(t); network == nil {
			return
		}
	}
	w, h := newWorld(t, network), newHistory(t)
	// The first submitter sets the retention.
	_, err := submit(t.Context(), w.dispatcher, double, -1, 0)
	check.OK(t, err)
	baseline := w.use()
	w.run(h)
	logCounts(t, w.log.counts())
	t.Logf("%d faults began while a link was direct", w.faultsWhileDirect)
	check.True(t, w.faultsWhileDirect > 0 || *onlyCalls != "" || *onlyFaults != "", "no link has been direct")
	defer h.judge(w.journal) // last, since a call may still start again until then
	if !t.Failed() && !*noBaseline {
		w.awaitBaseline(baseline)
	}
}

// run makes the calls, and begins each fault in the middle of its share of them. Faults of
// different targets overlap.
func (w *world) run(h *history) {
	var next, allowed atomic.Int64
	var running sync.WaitGroup
	defer running.Wait()
	defer allowed.Store(int64(*calls))
	mix, short := w.mix(), &callKind{name: "short", call: w.echo(3, 40, w.invoke)}
	for range *callers {
		running.Go(func() {
			for n := next.Add(1) - 1; n < int64(*calls); n = next.Add(1) - 1 {
				for n >= allowed.Load() {
					time.Sleep(10 * time.Millisecond)
				}
				kind := short
				if n%int64(*plain) == 0 {
					kind = mix[rand.New(rand.NewPCG(*seed, uint64(n))).IntN(len(mix))]
				}
				h.add(int(n), kind.name, w.call(kind, int(n)))
			}
		})
	}
	random, kinds, began := rand.New(rand.NewPCG(*seed, 0)), w.faults(), time.Now()
	unseen := slices.Clone(kinds)
	for n, share := 1, int64(*calls / *faults); n <= *faults; n++ {
		var f fault
		// Every kind comes once. Calls wait for that only if the run has no fault to spare.
		if len(unseen) > *faults-n || slices.ContainsFunc(unseen, w.isFree) {
			at := w.draw(random, unseen)
			f = unseen[at]
			unseen = slices.Delete(unseen, at, at+1)
		} else {
			f = kinds[w.draw(random, kinds)]
		}
		for allowed.Add(share); next.Load() < allowed.Load()-share/2; {
			time.Sleep(time.Millisecond)
		}
		if slices.ContainsFunc(w.goWorkers, w.isDirect) {
			w.faultsWhileDirect++
		}
		end, own := w.log.begin(f), rand.New(rand.NewPCG(random.Uint64(), 0))
		running.Go(func() {
			defer end()
			if f.inject(own); f.target == theBrokers {
				w.awaitBrokers()
			}
		})
		if n%20 == 0 {
			w.t.Logf("%4.0f s: %d faults, %v", time.Since(began).Seconds(), n, h)
		}
	}
}

func (w *world) isDirect(m *member) bool {
	id := m.id.Load()
	direct, _ := connection.Peer(w.conn).PathTo(*id)
	return direct
}

func (w *world) isFree(f fault) bool { return !w.log.busy(f.target) }

// draw picks, by weight, the index of a fault whose target has none. It waits for one.
func (w *world) draw(random *rand.Rand, kinds []fault) int {
	for ; ; time.Sleep(20 * time.Millisecond) {
		var lots []int
		for at, f := range kinds {
			if w.isFree(f) {
				lots = append(lots, slices.Repeat([]int{at}, f.weight)...)
			}
		}
		if len(lots) > 0 {
			return lots[random.IntN(len(lots))]
		}
	}
}

// call makes one call, and adds to its outcome what the fault log says of its time.
func (w *world) call(kind *callKind, number int) outcome {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	began, watchdog := time.Now(), time.AfterFunc(*patience, cancel)
	o := kind.call(ctx, number)
	o.hung = !watchdog.Stop()
	o.forgotten = kind.durable && w.log.forgot(began)
	// A reader finds a journal that two workers have written to be damaged.
	o.wrong = o.wrong || kind.durable && !o.forgotten && mesh.CodeOf(o.err) == mesh.DataLoss
	workers := slices.Concat(w.goWorkers, w.sdkWorkers)
	o.stranded = kind.resumable && o.err != nil && w.log.reachable(began, workers, kind.gateway) && !w.log.exhausted(began, workers, o.err)
	if o.err != nil && (o.hung || o.stranded || o.wrong) {
		o.err = fmt.Errorf("%w, after %.1f s with these faults: %s", o.err, time.Since(began).Seconds(), w.log.describe(began))
	}
	return o
}
