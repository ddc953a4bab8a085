package openaiapi

import (
	"strconv"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/model"
)

// An order merges the text and the deltas of an answer as they were written, by the
// attribute [model.After]. Otherwise the first words could overtake the end of the reasoning.
type order struct {
	text, deltas lane
	// heldBytes counts the values of both that wait.
	heldBytes int
}

type lane struct {
	held    []dispatcher.Event
	written int
}

// heldOverhead is about what a held value takes besides its data.
const heldOverhead = 256

// add passes write the values whose turn has come. It holds little: past the size of a
// port's buffer, the other stream is taken to have nothing more.
func (o *order) add(event dispatcher.Event, write func(dispatcher.Event) error) error {
	own := &o.text
	if event.Port == model.Deltas {
		own = &o.deltas
	}
	if o.heldBytes == 0 && len(event.Chunk.Attributes) == 0 {
		own.written++
		return write(event)
	}
	own.held = append(own.held, event)
	o.heldBytes += len(event.Chunk.Data) + heldOverhead
	return o.release(write, o.heldBytes > limit.BufferBytes)
}

// flush is for the end of both streams.
func (o *order) flush(write func(dispatcher.Event) error) error { return o.release(write, true) }

func (o *order) release(write func(dispatcher.Event) error, all bool) error {
	for {
		var next *lane
		switch {
		case o.deltas.isDue(&o.text):
			next = &o.deltas
		case o.text.isDue(&o.deltas), all && len(o.text.held) > 0:
			next = &o.text
		case all && len(o.deltas.held) > 0:
			next = &o.deltas
		default:
			return nil
		}
		event := next.held[0]
		next.held = next.held[1:]
		next.written++
		o.heldBytes -= len(event.Chunk.Data) + heldOverhead
		if err := write(event); err != nil {
			return err
		}
	}
}

// isDue reports whether the lane holds a value that waits for nothing of the other.
func (l *lane) isDue(other *lane) bool {
	if len(l.held) == 0 {
		return false
	}
	after, _ := strconv.Atoi(l.held[0].Chunk.Attributes[model.After]) // without it, 0
	return after <= other.written
}
