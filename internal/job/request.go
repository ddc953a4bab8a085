package job

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Request is what was submitted.
type Request struct {
	Inputs, Outputs []string
	Headers         map[string]string
	// Version is the one that the call is pinned to, or "".
	Version string
	// Idempotent says that the submitter's schema allows another attempt.
	Idempotent bool

	store *Store
	frame wire.Frame
}

// Request reads the first entry of the call's log.
func (c *Call) Request(ctx context.Context) (*Request, error) {
	log := reader{store: c.store, subject: c.subject, single: true}
	if c.last.Number == 0 && c.at.Number == 1 {
		log.ahead = []record{c.last}
	}
	first, err := log.next(ctx)
	if err != nil {
		return nil, err
	}
	r, ok := c.store.readRequest(first.body)
	if !ok {
		return nil, log.lost("the request is malformed")
	}
	return r, nil
}

func (s *Store) readRequest(body []byte) (_ *Request, ok bool) {
	r := &Request{store: s}
	var shape wire.Shape
	if _, err := r.frame.Read(body); err != nil || r.frame.Kind != wire.Submitted ||
		shape.Read(r.frame.Shape) != nil || naming.Check("upload", r.frame.Call.ID) != nil {
		return nil, false
	}
	r.Version = shape.Unpin()
	r.Inputs, r.Outputs, r.Headers, r.Idempotent = shape.Inputs, shape.Outputs, r.frame.Call.Headers, r.frame.Idempotent
	return r, true
}

// Shape returns the action and the ports, encoded as for a live call.
func (r *Request) Shape() []byte { return r.frame.Shape }

func (r *Request) schema() *mesh.Schema { return schemaOf(&r.frame) }

// schemaOf returns nil for a frame with no schema.
func schemaOf(f *wire.Frame) *mesh.Schema {
	var description mesh.Description
	if json.Unmarshal(f.Schema, &description) != nil {
		return nil
	}
	return description.Schema
}

// Feed fills and ends port with the stored values of an input.
func (r *Request) Feed(ctx context.Context, input int, port *queue.Queue) {
	end, err := r.Read(ctx, input, func(value queue.Segment) error { return port.Give(ctx, value.Type, value.Meta, value.Data) })
	port.Finish(end, err)
}

// Read passes the values of an input to put, and returns how it ends.
func (r *Request) Read(ctx context.Context, input int, put func(queue.Segment) error) (end queue.End, err error) {
	journal := reader{store: r.store, subject: r.store.inputOf(r.frame.Call.ID, strconv.Itoa(input)), repeats: true}
	e, port := entry{body: r.frame.Call.Inputs}, input
	for err == nil {
		if end, err = journal.values(e.body, port, put); end != queue.Open {
			return end, nil
		} else if err == nil {
			e, err = journal.next(ctx)
		}
		port = 0
	}
	return queue.Aborted, err
}

// values passes on those in frames that have the port number.
func (r *reader) values(frames []byte, port int, put func(queue.Segment) error) (_ queue.End, err error) {
	for f := new(wire.Frame); len(frames) > 0; {
		switch frames, err = f.Read(frames); {
		case err != nil:
			return queue.Open, r.lost(err.Error())
		case f.Port != port:
		case f.Kind == wire.End && (f.End == queue.Final || f.End == queue.Closed):
			return f.End, nil
		case f.Kind == wire.Data:
			run, err := exchange.SegmentOf(f, string(f.Type))
			if err != nil {
				return queue.Open, r.lost(err.Error())
			}
			for value := range run.Values {
				if err := put(value); err != nil {
					return queue.Open, err
				}
			}
		}
	}
	return queue.Open, nil
}

func (r *Request) upload() string { return r.frame.Call.ID }

// journalled reports whether an input is stored outside the request.
func (r *Request) journalled() bool {
	ends := 0
	for frames, f, err := r.frame.Call.Inputs, new(wire.Frame), error(nil); len(frames) > 0 && err == nil; {
		if frames, err = f.Read(frames); err == nil && f.Kind == wire.End {
			ends++
		}
	}
	return ends < len(r.Inputs)
}

// submission returns the request as that of a new call, whose inputs are fed until ctx ends.
func (r *Request) submission(ctx context.Context, like *Summary) Submission {
	sub := Submission{
		Owner: like.Owner, Action: like.Action, Group: like.Group, Late: like.Late, Steering: like.Steering(),
		MaxAttempts: like.MaxAttempts, Retries: like.Retries, Backoff: time.Duration(like.Backoff) * time.Millisecond,
		Schema: r.schema(), Headers: r.Headers, Outputs: r.Outputs,
	}
	sub.Steering.Version = r.Version
	for i, name := range r.Inputs {
		input := new(queue.Queue)
		input.Init(queue.Port{Name: name, Type: mesh.TypeAny})
		sub.Inputs = append(sub.Inputs, input)
		go r.Feed(ctx, i, input)
	}
	return sub
}
