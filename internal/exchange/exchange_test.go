package exchange

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A side is a mux whose carrier is the test.
type side struct {
	*Mux
	mu    sync.Mutex
	woken []Poller
}

func newSide(budget *Budget) *side {
	s := new(side)
	s.Mux = NewMux(s, budget)
	return s
}

func (s *side) Wake(port Poller, _ bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.woken = append(s.woken, port)
}

func (*side) Schedule(bool) {}

// sendTo moves one batch, and reports whether it had anything.
func (s *side) sendTo(to *side, size int) (bool, error) {
	s.mu.Lock()
	woken := s.woken
	s.woken = nil
	s.mu.Unlock()
	for _, port := range woken {
		port.Poll()
	}
	b := Batch{Limit: size}
	s.Fill(0, &b, true)
	for frames := b.Buffer; len(frames) > 0; {
		var f wire.Frame
		var err error
		if frames, err = f.Read(frames); err == nil {
			_, err = to.Receive(0, &f)
		}
		if err != nil {
			return true, err
		}
	}
	return len(b.Buffer) > 0, nil
}

// A pair is the caller's side and the handler's.
type pair struct {
	t               *testing.T
	caller, handler *side
	budget          *Budget // the caller's
	refs            int64
}

func newPair(t *testing.T, budgetBytes int) *pair {
	budget := NewBudget(budgetBytes)
	budget.timer = time.NewTimer(time.Hour) // the test sweeps
	return &pair{t: t, budget: budget, caller: newSide(budget), handler: newSide(NewBudget(limit.StreamMemory))}
}

// settle moves batches until neither side has any.
func (p *pair) settle() {
	for busy := true; busy; {
		down, err := p.handler.sendTo(p.caller, 64<<10)
		check.OK(p.t, err)
		up, err := p.caller.sendTo(p.handler, 64<<10)
		check.OK(p.t, err)
		busy = down || up
	}
}

// An owner notes what its session tells it.
type owner struct {
	frames []wire.Frame
	ended  []error
}

func (o *owner) Handle(_ time.Duration, f *wire.Frame) { o.frames = append(o.frames, *f) }
func (o *owner) Ended(_ time.Duration, err error)      { o.ended = append(o.ended, err) }

// A stream is one output of a call, from where it is written to where it is read.
type stream struct {
	written, read   *queue.Queue
	calling, served *Session
	caller, handler owner
}

func (p *pair) open() *stream {
	s := &stream{written: new(queue.Queue), read: new(queue.Queue)}
	s.written.Init(queue.Port{Name: "out", Type: mesh.TypeBytes})
	s.read.Init(queue.Port{Name: "out", Type: mesh.TypeBytes})
	p.refs++
	s.calling = p.caller.Open(p.refs, &s.caller, []*queue.Queue{s.read}, nil)
	s.served = p.handler.Open(-p.refs, &s.handler, nil, nil)
	s.served.Transmit([]*queue.Queue{s.written}, nil)
	return s
}

func (s *stream) full() bool { return s.written.State().Held.Reaches(queue.Buffer) }

// flood writes until the writer would have to wait.
func (p *pair) flood(s *stream) {
	for !s.full() {
		check.OK(p.t, s.written.Give(context.Background(), mesh.TypeBytes, nil, make([]byte, 8<<10)))
		p.settle()
	}
}

// keepUp reads so many bytes as soon as they come.
func (p *pair) keepUp(s *stream, size int) {
	for ; size > 0; size -= 8 << 10 {
		if !s.full() {
			check.OK(p.t, s.written.Give(context.Background(), mesh.TypeBytes, nil, make([]byte, 8<<10)))
		}
		p.settle()
		_, err := s.read.Next(context.Background())
		check.OK(p.t, err)
	}
}

func TestValuesArriveWholeAndInOrderHoweverTheyAreBatched(t *testing.T) {
	for seed := range uint64(30) {
		random, ctx := rand.New(rand.NewPCG(seed, 0)), t.Context()
		p := newPair(t, limit.StreamMemory)
		streams, want := []*stream{p.open(), p.open(), p.open()}, make([][][]byte, 3)
		read := func(i int) {
			value, err := streams[i].read.Next(ctx)
			check.OK(t, err)
			check.True(t, bytes.Equal(value.Data, want[i][0]), "seed %d: a value of stream %d has changed", seed, i)
			want[i] = want[i][1:]
		}
		for step := range 400 {
			switch i, n := random.IntN(3), random.IntN(5); {
			case n < 2 && !streams[i].full():
				value := bytes.Repeat([]byte{byte(step)}, random.IntN([]int{2, 300, 5000, 400_000}[random.IntN(4)]))
				check.OK(t, streams[i].written.Put(ctx, mesh.TypeBytes, nil, value))
				want[i] = append(want[i], value)
			case n == 2 && streams[i].read.State().Held.Chunks > 0:
				read(i)
			default:
				_, err := p.handler.sendTo(p.caller, 60_000+random.IntN(200_000))
				check.OK(t, err)
				_, err = p.caller.sendTo(p.handler, 60_000)
				check.OK(t, err)
			}
		}
		for i, s := range streams {
			s.written.Finish(queue.Final, nil)
			s.served.Finish(0, wire.Ended, wire.Status{})
			p.settle()
			for len(want[i]) > 0 {
				read(i)
			}
			_, err := s.read.Next(ctx)
			check.Equal(t, err, io.EOF)
			check.Equal(t, s.caller.frames[0].Kind, wire.Finish)
			check.Equal(t, s.handler.ended, []error{nil})
		}
	}
}

func TestAWindowGrowsOverADistanceOnlyIfItHoldsItsWriterBack(t *testing.T) {
	for size, grows := range map[int]bool{limit.BufferBytes: true, limit.BufferBytes / 3: false} {
		p, ctx := newPair(t, limit.StreamMemory), check.Context(t)
		s := p.open()
		port := &s.calling.in[0]
		for range 3 {
			check.OK(t, s.written.Put(ctx, mesh.TypeBytes, nil, make([]byte, size)))
			p.settle()
			_, err := s.read.Next(ctx)
			check.OK(t, err)
			p.settle()
			port.paidAt -= 3 * briskRead // the round trip
		}
		check.Equal(t, port.window.Bytes > limit.BufferBytes, grows)
	}
}

func TestAStalledReaderStopsItsWriterAndNoOther(t *testing.T) {
	p := newPair(t, limit.StreamMemory)
	stalled, lively := p.open(), p.open()
	p.flood(stalled)
	check.Equal(t, stalled.read.State().Held.Bytes, limit.BufferBytes)
	p.keepUp(lively, 1<<20)
}

func TestFramesThatCouldHideACutAreErrors(t *testing.T) {
	piece := wire.Frame{Kind: wire.Data, Ref: -1, Data: []byte("half"), More: true}
	end := wire.Frame{Kind: wire.End, Ref: -1, End: queue.Final}
	for name, frames := range map[string][]wire.Frame{
		"an end within a value":   {piece, end},
		"a finish within a value": {piece, {Kind: wire.Finish, Ref: -1}},
		"a value after the end":   {end, piece},
		"an unknown end":          {{Kind: wire.End, Ref: -1, End: 9}},
		"an unknown port":         {{Kind: wire.Data, Ref: -1, Port: 1}},
		"a run that is short":     {{Kind: wire.Data, Ref: -1, Data: []byte("\xc4\x01a"), Packed: 2}},
	} {
		p := newPair(t, limit.StreamMemory)
		p.open()
		var err error
		for _, f := range frames {
			check.OK(t, err)
			_, err = p.caller.Receive(0, &f)
		}
		check.True(t, err != nil, "%s was taken", name)
	}
}

func TestALostCarrierEndsEverySession(t *testing.T) {
	p, lost := newPair(t, limit.StreamMemory), mesh.Errorf(mesh.Unavailable, "lost")
	first, second := p.open(), p.open()
	p.caller.Reset(0, lost)
	check.Equal(t, append(first.caller.ended, second.caller.ended...), []error{lost, lost})
	check.Equal(t, p.caller.Sessions(), 0)
}

func TestABatchStreamsFromTheSecondValueOfAPort(t *testing.T) {
	p := newPair(t, limit.StreamMemory)
	s := p.open()
	for _, streams := range []bool{false, true, true} {
		check.OK(t, s.written.Give(t.Context(), mesh.TypeBytes, nil, []byte("token")))
		s.served.pollOutputs()
		b := Batch{Limit: 64 << 10}
		p.handler.Fill(0, &b, true)
		check.True(t, len(b.Buffer) > 0, "the value has not left")
		check.Equal(t, b.Streams, streams)
	}
}
