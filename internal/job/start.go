package job

import (
	"context"
	"encoding/json"
	"time"

	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/nats-io/nats.go"
)

// An Attempt is what a worker says when it begins to run a call.
type Attempt struct {
	Worker string
	Schema *mesh.Schema
	// Idempotent says that the call may run again if the worker is lost.
	Idempotent bool
	Company    Company
	// Ticket is the subject that takes the answers to the call's ticket.
	Ticket string
	// Past is that of a call with steps.
	Past *Past
}

// Extend moves a waiting call to format 2 and its queues, for a handler with steps that
// its submitter did not know of.
func (c *Call) Extend(ctx context.Context) error {
	next := c.Summary
	next.Extended = true
	return c.append(ctx, forState, nil, next)
}

// Start stores the beginning of an attempt, or that a suspended one goes on.
func (c *Call) Start(ctx context.Context, a Attempt) error {
	c.began = time.Now()
	next := c.Summary
	if !c.Suspended {
		next.Attempt++
	}
	next.State, next.Worker, next.Idempotent = Running, a.Worker, a.Idempotent
	next.Resumable, next.Ticket = a.Schema.Resumable, ""
	if next.movable() {
		next.Ticket = a.Ticket
	}
	next.Company, next.Wake, next.Suspended, next.Lease = a.Company, 0, false, 0
	if now, _ := c.store.readSettings(ctx); now.replaces {
		next.Lease = c.store.bus.Lease.Milliseconds()
	}
	if c.Resumes(a.Schema) {
		return c.append(ctx, forState, nil, next) // to readers, it is the same attempt
	}
	next.Begin = c.at
	var past []byte
	next.Steps, next.Checkpoint = a.Past != nil, 0
	if next.Steps {
		next.Checkpoint, past = c.at.Number, a.Past.note(c.at).appendTo(nil)
	} else {
		next.Waits = Position{} // the handler no longer has steps
	}
	err := c.append(ctx, forNewCall, append(attemptFrame(a.Schema), past...), next)
	if isFull(err) {
		return c.append(ctx, forState, append(attemptFrame(outline(a.Schema)), past...), next)
	}
	return err
}

func attemptFrame(schema *mesh.Schema) []byte {
	f := wire.Frame{Kind: wire.Attempt}
	f.Schema, _ = json.Marshal(mesh.Description{Schema: schema, Runnable: true}) // a registry has checked it
	return f.Append(nil)
}

// outline returns as much of a schema as a reader needs.
func outline(schema *mesh.Schema) *mesh.Schema {
	short := &mesh.Schema{Name: schema.Name, OutputToJSONField: schema.OutputToJSONField}
	for _, port := range schema.Outputs {
		short.Outputs = append(short.Outputs, mesh.Port{Name: port.Name, Type: port.Type, Unary: port.Unary})
	}
	return short
}

// Crowd stores that another call is about to begin beside this suspect.
func (c *Call) Crowd(ctx context.Context) error {
	next := c.Summary
	next.Company = Crowded
	return c.append(ctx, forState, nil, next)
}

// Listen answers for the call as its worker, until stop is called. poked is called
// when a late value or a signal has come, or a child has ended.
func (c *Call) Listen(cancel, poked func()) (stop func(), _ error) {
	conn := c.store.bus
	sub, err := conn.NATS.Subscribe(conn.Namespace.Control(c.ID), func(msg *nats.Msg) {
		switch string(msg.Data) {
		case cancelRequest:
			cancel()
		case lateRequest:
			poked()
		}
		_ = msg.Respond(nil) // silence makes the asker take the call away
	})
	return func() { _ = sub.Unsubscribe() }, err
}
