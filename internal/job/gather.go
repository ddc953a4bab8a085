package job

import (
	"sync/atomic"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// LogPort is the name under which a handler's log is stored.
const LogPort = "__log__"

// GatherBytes is the size at which an entry takes no further values.
const GatherBytes = 384 << 10

// A Source is a port whose values are being stored.
type Source struct {
	*queue.Queue
	// Visit, if not nil, sees each segment.
	Visit func(queue.Segment)
	// Repeats is how many values at the beginning are stored already. It may be lowered meanwhile.
	Repeats atomic.Int64
	// HoldsEnd keeps the port's end out of the frames, for [Source.AppendEnd].
	HoldsEnd bool

	taken int64
	end   wire.Frame
}

// Taken returns how many values have been gathered or passed over.
func (s *Source) Taken() int64 { return s.taken }

// Gather appends the frames of what the port has ready, and reports whether it has
// ended. If it appends none, ready is given when there are.
func (s *Source) Gather(frames []byte, ready wait.Signal) (_ []byte, ended bool) {
	for selected := false; len(frames) < GatherBytes; {
		run, ok, end, err := s.Take(ready)
		if !ok {
			if end == queue.Open {
				break
			}
			s.end = wire.Frame{Kind: wire.End, End: end, Status: exchange.StatusOf(err)}
			if !s.HoldsEnd {
				frames = s.appendFrame(frames, &s.end, selected)
			}
			return frames, true
		}
		if s.Visit != nil {
			s.Visit(run)
		}
		if run, ok = s.dropRepeats(run); ok {
			data := exchange.DataFrame(0, run)
			frames, selected = s.appendFrame(frames, &data, selected), true
		}
	}
	return frames, false
}

// dropRepeats returns what is new in run, if anything is.
func (s *Source) dropRepeats(run queue.Segment) (_ queue.Segment, ok bool) {
	values, repeats := int64(max(run.Packed, 1)), s.Repeats.Load()-s.taken
	s.taken += values
	if repeats >= values {
		return run, false
	}
	return run.Drop(int(max(repeats, 0))), true
}

func (s *Source) appendFrame(frames []byte, f *wire.Frame, selected bool) []byte {
	if !selected {
		frames = (&wire.Frame{Kind: wire.Select, Name: s.Port().Name}).Append(frames)
	}
	return f.Append(frames)
}

// AppendEnd appends the end that a port which has ended has held back.
func (s *Source) AppendEnd(frames []byte) []byte { return s.appendFrame(frames, &s.end, false) }
