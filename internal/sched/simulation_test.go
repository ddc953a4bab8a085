package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const lease, step = 10 * time.Second, 25 * time.Millisecond

// A world is callers and workers on a network that loses, repeats and reorders
// core messages. Links, which carry Start and its answer, only delay.
type world struct {
	t       *testing.T
	random  *rand.Rand
	now     time.Duration
	faulty  bool
	events  []event
	refs    int64
	callers []*caller
	workers []*server
	calls   []*call
}

type event struct {
	due time.Duration
	do  func()
}

type call struct {
	Waiter[*call]
	runs, ends int
	cancelled  bool
}

type caller struct {
	*world
	list *Waitlist[*call]
	live map[int64]bool
	// request is what all of its calls need.
	request Request
}

type asking struct {
	from *caller
	ref  int64
}

type server struct {
	slots         *Slots[asking]
	size, running int
}

func (w *world) later(do func()) {
	w.events = append(w.events, event{w.now + time.Duration(w.random.IntN(4))*step, do})
}

func (w *world) core(do func()) {
	copies := 1
	if w.faulty {
		copies = []int{0, 1, 1, 1, 2}[w.random.IntN(5)]
	}
	for range copies {
		w.later(do)
	}
}

func (w *world) newServer() *server {
	s := &server{size: 1 + w.random.IntN(3)}
	s.slots = NewSlots(s.size, w.random.IntN(s.size), func(key asking, token int64) { w.claim(s, key, token) })
	return s
}

func (c *caller) newRef() int64 {
	c.refs++
	c.live[c.refs] = true
	return c.refs
}

func (c *caller) Forget(ref int64) { delete(c.live, ref) }
func (c *caller) Fail(t *Waiter[*call], r Reason) {
	c.t.Fatalf("a call failed for reason %d at %v", r, c.now)
}

func (c *caller) Offer(*Waiter[*call]) int64 {
	key := asking{c, c.newRef()}
	c.core(func() {
		s := c.workers[c.random.IntN(len(c.workers))]
		if permit := s.slots.Take(c.now, c.request); permit != nil {
			c.claim(s, key, s.slots.Hold(c.now, permit))
		} else {
			c.busy(key.ref)
		}
	})
	return key.ref
}

func (c *caller) Want(ref int64, waiting int, age time.Duration) int64 {
	if ref == 0 {
		ref = c.newRef()
	}
	for _, s := range c.workers {
		c.core(func() {
			if !s.slots.Want(c.now, asking{c, ref}, c.request, waiting, age) {
				c.busy(ref)
			}
		})
	}
	return ref
}

func (c *caller) busy(ref int64) {
	c.core(func() {
		if c.live[ref] {
			c.list.Busy(c.now, ref)
		}
	})
}

func (w *world) claim(s *server, key asking, token int64) {
	c := key.from
	w.core(func() {
		var t *Waiter[*call]
		if c.live[key.ref] {
			t = c.list.Claimed(w.now, key.ref)
		}
		if t == nil {
			w.core(func() { s.slots.Release(w.now, token) })
			return
		}
		waiting, age := c.list.Backlog(w.now)
		w.later(func() {
			if permit := s.slots.Redeem(w.now, token, c.request, waiting, age); permit != nil {
				w.run(s, permit, t.Call)
			} else {
				w.later(func() { c.list.Add(w.now, t) })
			}
		})
	})
}

func (w *world) run(s *server, permit *Permit, c *call) {
	c.runs++
	s.running++
	check.True(w.t, s.running <= s.size, "%d calls run in %d slots", s.running, s.size)
	w.later(func() {
		s.running--
		c.ends++
		s.slots.Free(w.now, permit)
	})
}

func (w *world) advance() {
	w.now += step
	events := w.events
	w.events = nil
	w.random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	for _, e := range events {
		if e.due <= w.now {
			e.do()
		} else {
			w.events = append(w.events, e)
		}
	}
	for _, c := range w.callers {
		c.list.Tick(w.now)
	}
	for _, s := range w.workers {
		s.slots.Tick(w.now)
	}
}

func (w *world) disturb() {
	i := w.random.IntN(len(w.callers))
	switch from, n := w.callers[i], w.random.IntN(100); {
	case n < 50:
		c := new(call)
		c.Call, w.calls = c, append(w.calls, c)
		from.list.Add(w.now, &c.Waiter)
		if n < 5 {
			w.later(func() {
				if c.cancelled = c.offer != 0 || c.node.queued(); c.cancelled {
					from.list.Cancel(&c.Waiter)
				}
			})
		}
	case n == 50: // a worker restarts, and knows nothing
		w.workers[w.random.IntN(len(w.workers))] = w.newServer()
	}
}

func TestEachCallRunsOnceWhateverTheNetworkDoes(t *testing.T) {
	for seed := range uint64(150) {
		w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), faulty: true}
		for range 1 + w.random.IntN(3) {
			c := &caller{world: w, live: map[int64]bool{}}
			if seed%3 > 0 {
				n := w.random.IntN(3)
				c.request = Request{Action: fmt.Sprint(n), Cap: n, Share: steer.Share{Priority: w.random.IntN(6), Tenant: fmt.Sprint(w.random.IntN(2)), Weight: n}}
			}
			c.list = NewWaitlist(c, lease, 0)
			w.callers, w.workers = append(w.callers, c), append(w.workers, w.newServer())
		}
		for range 300 {
			w.disturb()
			w.advance()
		}
		w.faulty = false
		for quiet := 0; quiet < 100 && w.now < time.Hour; quiet++ {
			if w.advance(); slices.ContainsFunc(w.callers, func(c *caller) bool { return !c.list.Empty() }) {
				quiet = 0
			}
		}
		for i, c := range w.calls {
			check.True(t, c.runs == c.ends && (c.runs == 1) != c.cancelled && c.runs <= 1, "seed %d: call %d ran %d times; cancelled: %v", seed, i, c.runs, c.cancelled)
		}
		for i, s := range w.workers {
			check.Equal(t, []int{s.slots.Used(), s.slots.Held(), len(s.slots.wants), len(w.callers[i].live)}, []int{0, 0, 0, 0})
		}
	}
}
