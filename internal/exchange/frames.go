package exchange

import (
	"time"
	"unsafe"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// DataFrame returns the frame for s, which shares its memory.
func DataFrame(port int, s queue.Segment) wire.Frame {
	// The frame is only encoded, so it can share the string's memory.
	f := wire.Frame{Kind: wire.Data, Port: port, Type: unsafe.Slice(unsafe.StringData(s.Type), len(s.Type)), Data: s.Data, Packed: s.Packed}
	if s.Meta != nil {
		f.Attributes = s.Meta.Attributes
		if !s.Meta.Time.IsZero() {
			f.Time = s.Meta.Time.UnixNano()
		}
	}
	return f
}

// SegmentOf is the inverse of DataFrame. The caller passes the frame's type as a
// string, so that it can reuse that of the value before.
func SegmentOf(f *wire.Frame, mediaType string) (queue.Segment, error) {
	s := queue.Segment{Type: mediaType, Data: f.Data, Packed: f.Packed}
	if f.Time != 0 || f.Attributes != nil {
		s.Meta = &queue.Meta{Attributes: f.Attributes}
	}
	if f.Time != 0 {
		s.Meta.Time = time.Unix(0, f.Time)
	}
	if len(mediaType) > limit.MediaType || !s.WellFormed() {
		return s, errBadValue
	}
	return s, nil
}

// InlineSize returns about how much [AppendInline] appends for all of ports, within size bytes.
func InlineSize(ports []*queue.Queue, size int) (sum int) {
	for _, q := range ports {
		if state := q.State(); state.End != queue.Open && state.Held.Bytes <= size {
			sum += state.Held.Bytes + len(q.Port().Type) + 24
		}
	}
	return min(sum, size)
}

// AppendInline appends the frames of a whole port to frames, without reading
// it, if it has ended cleanly and they stay within size bytes.
func AppendInline(frames []byte, port int, q *queue.Queue, size int) (_ []byte, ok bool) {
	state := q.State()
	if state.Read > 0 || state.End != queue.Final && state.End != queue.Closed || state.Held.Bytes > size {
		return frames, false
	}
	before := len(frames)
	end, ok := q.Whole(size-before, func(s queue.Segment) {
		f := DataFrame(port, s)
		frames = f.Append(frames)
	})
	last := wire.Frame{Kind: wire.End, Port: port, End: end}
	frames = last.Append(frames)
	if !ok || end != state.End || len(frames) > size {
		return frames[:before], false
	}
	return frames, true
}
