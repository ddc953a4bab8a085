package job

import (
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// LogPort is the name under which a handler's log is stored.
const LogPort = "__log__"

// GatherBytes is the size at which an entry takes no further values.
const GatherBytes = 384 << 10

// Gather appends the frames of what port has ready, and reports whether they
// end it. If it appends none, ready is given when there are. visit may be nil.
func Gather(frames []byte, port *queue.Queue, ready wait.Signal, visit func(queue.Segment)) (_ []byte, ended bool) {
	for first := true; len(frames) < GatherBytes && !ended; first = false {
		run, ok, end, err := port.Take(ready)
		if !ok && end == queue.Open {
			break
		}
		if first {
			frames = (&wire.Frame{Kind: wire.Select, Name: port.Port().Name}).Append(frames)
		}
		f := exchange.DataFrame(0, run)
		ended = !ok
		if ended {
			f = wire.Frame{Kind: wire.End, End: end, Status: exchange.StatusOf(err)}
		} else if visit != nil {
			visit(run)
		}
		frames = f.Append(frames)
	}
	return frames, ended
}
