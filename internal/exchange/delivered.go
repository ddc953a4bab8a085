package exchange

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// An Allowance bounds what all resumable calls of one caller keep.
type Allowance struct{ Most, used int }

// Delivered is the values that have reached the outputs of a resumable call, kept for
// its next worker. Use it under the carrier's lock.
type Delivered struct {
	allowance *Allowance
	// ports hold Data frames, each with no type if that is the one before's.
	ports []struct {
		frames    []byte
		mediaType string
	}
	size int

	// Values counts them all, even those that are no longer kept.
	Values int64
	// Err is why they are not.
	Err error
}

// NewDelivered returns an empty record for that many outputs. Release it.
func NewDelivered(outputs int, allowance *Allowance) *Delivered {
	d := &Delivered{allowance: allowance}
	d.ports = slices.Grow(d.ports, outputs)[:outputs]
	return d
}

func (d *Delivered) add(port int, value queue.Segment) {
	d.Values += int64(max(value.Packed, 1))
	switch size := d.size + len(value.Data); {
	case d.Err != nil:
		return
	case size > limit.Delivered:
		d.Err = fmt.Errorf("its outputs are over the %d bytes that a caller keeps for that", limit.Delivered)
	case size > limit.DeliveredFloor && d.allowance.used > d.allowance.Most:
		d.Err = fmt.Errorf("the outputs of its caller's resumable calls were over the %d bytes that it keeps for that", d.allowance.Most)
	}
	if d.Err != nil {
		d.Release()
		return
	}
	p, f := &d.ports[port], DataFrame(port, value)
	if p.mediaType == value.Type {
		f.Type = nil
	}
	before := len(p.frames)
	p.frames, p.mediaType = f.Append(p.frames), value.Type
	d.grow(len(p.frames) - before)
}

func (d *Delivered) grow(bytes int) {
	d.size += bytes
	d.allowance.used += bytes
}

// Forget drops the values of one output, which no reader has had.
func (d *Delivered) Forget(port int) {
	d.grow(-len(d.ports[port].frames))
	d.ports[port].frames, d.ports[port].mediaType = nil, ""
}

// Release drops all values.
func (d *Delivered) Release() {
	for port := range d.ports {
		d.Forget(port)
	}
}

// Input returns the values as the input that takes them to the next worker.
func (d *Delivered) Input() *queue.Queue {
	frames := make([]byte, 0, d.size)
	for _, p := range d.ports {
		frames = append(frames, p.frames...)
	}
	input := NewDeliveredInput()
	_ = input.Push(queue.Segment{Type: mesh.TypeBytes, Data: frames}) // it is new
	input.Finish(queue.Final, nil)
	return input
}

// NewDeliveredInput returns that input, empty.
func NewDeliveredInput() *queue.Queue {
	input := new(queue.Queue)
	input.Init(queue.Port{Name: "delivered values", Type: mesh.TypeBytes, Unary: true})
	return input
}

// ReadDelivered waits for that input, and gives each of outputs its past.
func ReadDelivered(ctx context.Context, input *queue.Queue, outputs []*queue.Queue) error {
	value, err := input.Next(ctx)
	if err != nil {
		return err
	}
	runs, counts := make([][]queue.Segment, len(outputs)), make([]int64, len(outputs))
	for frames, f, mediaType := value.Data, new(wire.Frame), ""; len(frames) > 0; {
		if frames, err = f.Read(frames); err != nil || f.Kind != wire.Data || f.Port < 0 || f.Port >= len(outputs) {
			return errBadValue
		}
		if len(f.Type) > 0 {
			mediaType = string(f.Type)
		}
		run, err := SegmentOf(f, mediaType)
		if err != nil {
			return err
		}
		runs[f.Port] = append(runs[f.Port], run)
		counts[f.Port] += int64(max(run.Packed, 1))
	}
	for i, output := range outputs {
		if counts[i] > 0 {
			output.SetPast(&queue.Past{Count: counts[i], Values: func(context.Context) iter.Seq2[queue.Segment, error] { return valuesOf(runs[i]) }})
		}
	}
	return nil
}

func valuesOf(runs []queue.Segment) iter.Seq2[queue.Segment, error] {
	return func(yield func(queue.Segment, error) bool) {
		for _, run := range runs {
			for value := range run.Values {
				if !yield(value, nil) {
					return
				}
			}
		}
	}
}
