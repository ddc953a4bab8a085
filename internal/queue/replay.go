package queue

import (
	"slices"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// segmentOverhead is the memory that a kept segment takes besides its data.
const segmentOverhead = 64

// A retention holds everything that was read from a queue, from its start.
type retention struct {
	segments []Segment
	room     int
}

// Retain keeps what is read, so that Rewind can bring it back, until that
// passes size bytes; then all of it is let go. A unary port keeps its value
// whatever its size. Retain does nothing once a value has been let go.
func (q *Queue) Retain(size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.port.Unary {
		size = 2 * limit.Value
	}
	switch {
	case q.read > 0:
	case q.kept == nil:
		q.kept = &retention{room: size}
	default:
		q.kept.room = max(q.kept.room, size)
	}
}

func (q *Queue) admit(cost Amount) bool {
	q.kept.room -= cost.Bytes + segmentOverhead
	if q.kept.room < 0 {
		q.kept = nil
	}
	return q.kept != nil
}

func (q *Queue) keep(s Segment) {
	s.Data = s.Data[:len(s.Data):len(s.Data)]
	q.kept.segments = append(q.kept.segments, s)
}

// CanRewind reports whether Rewind would succeed.
func (q *Queue) CanRewind() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.read == 0 || q.kept != nil
}

// Rewind makes the stream readable from its start again, if it can.
func (q *Queue) Rewind() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.read == 0 {
		return true
	}
	if q.kept == nil {
		return false
	}
	var cost Amount
	for i := range q.kept.segments {
		cost = cost.Plus(q.kept.segments[i].Cost())
	}
	q.kept.room += cost.Bytes + segmentOverhead*len(q.kept.segments)
	// Links may still refer to the kept data, and readers may change what they get.
	for i := range q.kept.segments {
		s := &q.kept.segments[i]
		s.Data = slices.Clip(slices.Clone(s.Data))
	}
	q.segments, q.head = append(q.kept.segments, q.segments[q.head:]...), 0
	q.kept.segments, q.read, q.endSeen = nil, 0, false
	q.held = q.held.Plus(cost)
	if q.feed != nil {
		q.feed.freed = q.feed.freed.Minus(cost)
	}
	q.wakeReaders()
	return true
}

// Whole calls visit with every segment ever written, provided that q still has
// them all and that they are at most size bytes. visit must neither keep nor
// change the data, nor call the queue.
func (q *Queue) Whole(size int, visit func(Segment)) (end End, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var kept []Segment
	if q.kept != nil {
		kept = q.kept.segments
	}
	for i := range kept {
		size -= kept[i].Cost().Bytes
	}
	if q.read > 0 && q.kept == nil || q.held.Bytes > size {
		return q.end, false
	}
	for _, s := range kept {
		visit(s)
	}
	for _, s := range q.segments[q.head:] {
		visit(s)
	}
	return q.end, true
}

// Unwrite empties and reopens the stream, unless it is stopped or a reader has
// seen any of it.
func (q *Queue) Unwrite() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.seen() || q.stopped != nil {
		return false
	}
	kept := q.kept
	q.clear()
	q.kept, q.written, q.read, q.end, q.err = kept, 0, 0, Open, nil
	return true
}
