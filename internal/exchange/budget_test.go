package exchange

import (
	"runtime"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

func held(streams []*stream) (sum int) {
	for _, s := range streams {
		sum += s.read.State().Held.Bytes
	}
	return sum
}

func TestWindowsGrowWithinAQuarterOfTheBudget(t *testing.T) {
	const size, count = 32 << 20, 12
	p := newPair(t, size)
	var streams []*stream
	for range count {
		s := p.open()
		p.keepUp(s, 6<<20)
		p.flood(s)
		p.budget.sweep(time.Now())
		streams = append(streams, s)
	}
	check.True(t, held(streams[:1]) > 4*limit.BufferBytes, "the first window has not grown: %d", held(streams[:1]))
	check.True(t, held(streams) <= size/4+count*(limit.BufferBytes+8<<10), "the stalled readers hold %d bytes", held(streams))
}

func TestWindowsShrinkAsTheBudgetFillsAndThenRecover(t *testing.T) {
	p := newPair(t, 1<<20)
	stalled := []*stream{p.open(), p.open(), p.open(), p.open()}
	for _, s := range stalled {
		p.flood(s)
	}
	p.budget.sweep(time.Now())
	s := p.open()
	p.keepUp(s, 2<<20)
	check.Equal(t, s.calling.in[0].window.Bytes, minWindow)

	for _, s := range stalled {
		s.read.Discard()
	}
	p.budget.sweep(time.Now())
	p.keepUp(s, 2<<20)
	check.True(t, s.calling.in[0].window.Bytes >= limit.BufferBytes, "the window stays at %d", s.calling.in[0].window.Bytes)
}

func TestPastTheBudgetTheLargestStoppedReaderFails(t *testing.T) {
	p, began := newPair(t, 1<<20), time.Now()
	large, small, reading := p.open(), p.open(), p.open()
	check.OK(t, large.written.Give(t.Context(), mesh.TypeBytes, nil, make([]byte, 900<<10)))
	p.flood(small)
	p.flood(reading)
	p.budget.sweep(began)
	p.keepUp(reading, 8<<10)
	p.budget.sweep(began.Add(longPatience / 2))
	check.OK(t, large.read.State().Err)

	p.budget.sweep(began.Add(longPatience))
	p.settle()
	_, err := large.read.Next(t.Context())
	check.Fails(t, err, mesh.ResourceExhausted, `port "out"`, "budget of 1048576 bytes")
	check.OK(t, small.read.State().Err)
	check.OK(t, reading.read.State().Err)

	// The handler is cancelled, and even its success cannot pass for the call's.
	check.Equal(t, large.handler.frames[0].Kind, wire.Cancel)
	large.served.Finish(0, wire.Ended, wire.Status{})
	p.settle()
	check.Fails(t, ErrorOf(large.caller.frames[0].Status), mesh.ResourceExhausted)
}

func TestAValueThatNeverEndsCountsAgainstAnUntrustedSender(t *testing.T) {
	for _, untrusted := range []bool{false, true} {
		p, now := newPair(t, 1<<20), time.Now()
		p.caller.Untrusted = untrusted
		s := p.open()
		for range 30 {
			_, err := p.caller.Receive(0, &wire.Frame{Kind: wire.Data, Ref: -1, Data: make([]byte, 64<<10), More: true})
			check.OK(t, err)
			now = now.Add(sweepInterval)
			p.budget.sweep(now)
		}
		check.Equal(t, s.read.State().End == queue.Aborted, untrusted)
	}
}

func TestTheBudgetForgetsAQueueThatIsDropped(t *testing.T) {
	p := newPair(t, 1<<20)
	s := p.open()
	p.flood(s)
	s.calling.Close()
	p.budget.sweep(time.Now())
	check.Equal(t, len(p.budget.accounts), 1)
	runtime.KeepAlive(s)

	p.handler, p.caller = nil, nil
	runtime.GC()
	p.budget.sweep(time.Now())
	check.Equal(t, len(p.budget.accounts), 0)
}
