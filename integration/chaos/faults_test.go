//go:build unix

package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

const (
	// theBrokers is the target of all faults of brokers and of the ways to them.
	theBrokers = "broker"
	powerCut   = "loses its tail"
)

// A fault is something that happens to a target, which has only one at a time.
type fault struct {
	target, name string
	weight       int
	// inject returns once the fault is mended.
	inject func(*rand.Rand)
}

func (f fault) String() string { return f.target + " " + f.name }

// last waits for up to some leases.
func last(random *rand.Rand, leases float64) {
	time.Sleep(time.Duration(random.Float64() * leases * float64(*lease)))
}

// faults returns the kinds that are asked for. Those that stop the whole mesh or take long to
// mend have a low weight, so that calls keep flowing.
func (w *world) faults() (all []fault) {
	for i, m := range w.goWorkers {
		if i > 0 {
			all = append(all, w.endings(m, 20)...)
		}
		// After two leases, its durable calls are taken over.
		all = append(all, fault{m.name, "freezes", 6, func(random *rand.Rand) { freeze(m.Process, random, 4) }})
		if w.network != nil {
			all = append(all, w.partitions(m.name, 3, func(*rand.Rand) (process.Host, []process.Host) { return m.host, w.brokerHosts })...)
		}
	}
	if m := w.goWorkers[0]; w.network != nil {
		all = append(all, fault{m.name, "loses its direct link", 3, func(random *rand.Rand) {
			defer w.network.Block(m.host, w.network.Hub)()
			last(random, 4)
		}})
	}
	for _, m := range slices.Concat(w.sdkWorkers, w.releasedWorkers, w.gateways) {
		all = append(all, w.endings(m, 5)...)
	}
	all = append(all, w.brokerFaults()...)
	return slices.DeleteFunc(all, func(f fault) bool { return !picks(*onlyFaults, f.String()) })
}

func (w *world) endings(m *member, weight int) []fault {
	return []fault{
		{m.name, "is killed", weight, func(*rand.Rand) {
			m.Kill()
			m.start(w.t)
		}},
		{m.name, "is drained", weight, func(*rand.Rand) {
			m.Signal(syscall.SIGTERM)
			m.Exit()
			m.start(w.t)
		}},
	}
}

func freeze(p *process.Process, random *rand.Rand, leases float64) {
	p.Signal(syscall.SIGSTOP)
	last(random, leases)
	p.Signal(syscall.SIGCONT)
}

func (w *world) brokerFaults() []fault {
	ofOne := func(name string, inject func(node int, random *rand.Rand)) fault {
		return fault{theBrokers, name, 1, func(random *rand.Rand) { inject(random.IntN(*brokers), random) }}
	}
	all := []fault{
		ofOne("is killed", func(node int, random *rand.Rand) {
			w.cluster.Nodes[node].Kill()
			last(random, 1.5)
			w.cluster.Restart(node)
		}),
		ofOne(powerCut, func(node int, _ *rand.Rand) {
			w.cluster.CutPower(node, 200*time.Millisecond)
			w.cluster.Restart(node)
		}),
		ofOne("freezes", func(node int, random *rand.Rand) { freeze(w.cluster.Nodes[node], random, 1.5) }),
		ofOne("drops connections", func(node int, _ *rand.Rand) { w.proxies[node].Drop() }),
		ofOne("refuses connections", func(node int, random *rand.Rand) {
			w.proxies[node].Cut()
			last(random, 1.5)
			w.proxies[node].Mend()
		}),
		ofOne("stalls connections", func(node int, random *rand.Rand) {
			w.proxies[node].Freeze()
			last(random, 1.5)
			w.proxies[node].Mend()
		}),
	}
	if *brokers == 1 && *onlyFaults == "" {
		// A lone broker's queues may then keep tickets that they never deliver, as docs/reference/durable.md says.
		all = slices.DeleteFunc(all, func(f fault) bool { return f.name == powerCut })
	}
	if w.network == nil {
		return all
	}
	// A node is parted from the other nodes, and keeps its clients. A lone one is parted from the caller.
	return append(all, w.partitions(theBrokers, 1, func(random *rand.Rand) (process.Host, []process.Host) {
		if *brokers == 1 {
			return w.brokerHosts[0], []process.Host{w.network.Hub}
		}
		node := random.IntN(*brokers)
		return w.brokerHosts[node], slices.Delete(slices.Clone(w.brokerHosts), node, node+1)
	})...)
}

// partitions returns the three ways to part a host from others.
func (w *world) partitions(target string, weight int, pick func(*rand.Rand) (process.Host, []process.Host)) []fault {
	part := func(name string, outwards, inwards bool) fault {
		return fault{target, name, weight, func(random *rand.Rand) {
			host, others := pick(random)
			for _, other := range others {
				if outwards {
					defer w.network.Block(host, other)()
				}
				if inwards {
					defer w.network.Block(other, host)()
				}
			}
			last(random, 4)
		}}
	}
	return []fault{part("is partitioned", true, true), part("is partitioned outwards", true, false), part("is partitioned inwards", false, true)}
}

// awaitBrokers waits until each stream has a leader and all its replicas. Before that, a fault
// of another node would be one more than a cluster survives.
func (w *world) awaitBrokers() {
	lags := func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline }
	check.Eventually(w.t, "the streams have all their replicas", func() bool {
		time.Sleep(100 * time.Millisecond)
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		names, whole := w.js.StreamNames(ctx), true
		for name := range names.Name() {
			stream, err := w.js.Stream(ctx, name)
			if err != nil {
				whole = false
			} else if c := stream.CachedInfo().Cluster; *brokers > 1 {
				whole = whole && c != nil && c.Leader != "" && !slices.ContainsFunc(c.Replicas, lags)
			}
		}
		return whole && names.Err() == nil
	})
}
