package socket

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// schemasKeptBytes bounds the shapes whose schemas a socket remembers.
const schemasKeptBytes = 256 << 10

// callOptions are the options of an SDK's Start frame.
type callOptions struct {
	Parent        int64          `json:"parent"`
	WaitForWorker bool           `json:"wait_for_worker"`
	Submit        *submitOptions `json:"submit"`

	Priority int    `json:"priority"`
	Tenant   string `json:"tenant"`
	Weight   int    `json:"weight"`
	Affinity string `json:"affinity"`
	Version  string `json:"version"`

	// Step names the step that a nested call is. Written is as in [stepRequest].
	Step    *string      `json:"step"`
	Written steps.Counts `json:"written"`
}

type submitOptions struct {
	Key      string `json:"key"`
	Attempts int    `json:"attempts"`
	Untyped  bool   `json:"untyped"`

	Retries        int       `json:"retries"`
	BackoffSeconds float64   `json:"backoff_seconds"`
	AfterSeconds   float64   `json:"after_seconds"`
	At             time.Time `json:"at"`
}

// A call is one that the SDK makes. It implements exchange.Owner.
type call struct {
	conn    *conn
	ref     int64
	action  *mesh.Action
	options callOptions
	timeout time.Duration
	session *exchange.Session
	ctx     context.Context
	cancel  context.CancelCauseFunc
	release func()
	// parent is the handler in which the call is nested, or nil.
	parent *handler
	// step is nil unless it is a call of "__step__".
	step *openStep
	// releaseHold, if not nil, is from [Config.Hold].
	releaseHold func()
}

// accept takes a Start frame. A call that cannot be made is answered, and only a
// frame that breaks the protocol is an error. Hold mu.
func (c *conn) accept(f *wire.Frame) error {
	if f.Ref <= 0 || c.mux.Has(-f.Ref) {
		return fmt.Errorf("the ref %d of a Start is not positive, or is in use", f.Ref)
	}
	call, err := c.newCall(f)
	if err != nil {
		status := exchange.StatusOf(err)
		status.NotStarted = true
		c.mux.Send(&wire.Frame{Kind: wire.Finish, Ref: -f.Ref, Status: status})
		return nil
	}
	c.unfinished.Add(1)
	c.starting = append(c.starting, call)
	ports := backstage.Ports(call.action)
	call.session = c.mux.Open(-f.Ref, call, ports.Inputs, nil)
	if call.options.Submit == nil {
		call.session.Transmit(ports.Outputs, ports.Log)
	}
	return nil
}

func (c *conn) newCall(f *wire.Frame) (*call, error) {
	call := &call{conn: c, ref: f.Ref, timeout: f.Call.Timeout}
	if err := readOptions(f.Options, &call.options); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the options of the call: %w", err)
	}
	schema, err := c.schemas.get(f.Shape)
	if err != nil {
		return nil, err
	}
	if submit := call.options.Submit; submit != nil && submit.Untyped {
		schema = portfile.UntypedSchema(schema.Name, portNames(schema.Inputs))
	}
	base, err := call.admit(schema.Name)
	if err != nil {
		return nil, err
	}
	if c.Hold != nil && services[schema.Name] == nil {
		call.releaseHold = c.Hold()
	}
	call.ctx, call.cancel = context.WithCancelCause(base)
	call.action = mesh.NewAction(schema, call.meshOptions(f)...)
	if o := call.options; len(f.Options) > 0 {
		share := steer.Share{Priority: o.Priority, Tenant: o.Tenant, Weight: o.Weight}
		backstage.SetSteering(call.action, steer.Options{Share: share, Affinity: o.Affinity, Version: o.Version})
	}
	if f.Call.Log {
		call.action.Logs()
		backstage.Ports(call.action).Log.Level = slog.Level(f.Call.LogLevel)
	}
	return call, nil
}

// admit sets the call's parent and release, and returns the context that it is made in.
// Hold the connection's mu.
func (c *call) admit(action string) (base context.Context, err error) {
	o := &c.options
	c.parent = c.conn.handlers[o.Parent]
	switch {
	case o.Parent != 0 && c.parent == nil:
		return nil, mesh.Errorf(mesh.FailedPrecondition, "the call in which this one is nested has finished")
	case (action == stepService || o.Step != nil) && (c.parent == nil || o.Submit != nil):
		return nil, mesh.Errorf(mesh.InvalidArgument, `a step needs the option "parent", and cannot have "submit"`)
	case o.Submit != nil && (o.Submit.AfterSeconds < 0 || o.Submit.AfterSeconds > 0 && !o.Submit.At.IsZero()):
		return nil, mesh.Errorf(mesh.InvalidArgument, "a durable call starts either at a time, or after a delay that is not negative")
	case action == stepService:
		c.release, err = c.parent.admitStep(c)
		return c.conn.base, err
	case action == deliveredService && c.parent != nil && o.Submit == nil && o.Step == nil:
		c.release, err = c.parent.admitReading()
		return c.parent.ctx, err
	}
	base = c.conn.base
	if c.parent != nil {
		base = c.parent.ctx
	}
	c.release, err = c.conn.Host.Admit()
	return base, err
}

func (c *call) meshOptions(f *wire.Frame) (opts []mesh.CallOption) {
	if f.Call.ID != "" {
		opts = append(opts, mesh.WithID(f.Call.ID))
	}
	if c.options.WaitForWorker {
		opts = append(opts, mesh.WaitForWorker())
	}
	for name, value := range f.Call.Headers {
		opts = append(opts, mesh.WithHeader(name, value))
	}
	return opts
}

// start makes the call, and does not wait for it.
func (c *call) start() {
	if c.options.Submit != nil {
		go c.submit()
		return
	}
	ctx, stopTimer := c.ctx, func() {}
	if c.timeout > 0 {
		ctx, stopTimer = context.WithTimeout(ctx, c.timeout)
	}
	c.action.OnDone(func(status error) {
		stopTimer()
		c.finish(exchange.StatusOf(status))
	})
	_ = c.action.Call(ctx, c.executor()) // it fails only for an action that has started
}

func (c *call) executor() mesh.Executor {
	if serve := services[c.action.Name()]; serve != nil {
		return &service{Host: c.conn.Host, call: c, serve: serve}
	}
	if name := c.options.Step; name != nil {
		return childStep{steps.Child(*name), c}
	}
	return c.conn.Host
}

func (c *call) submit() {
	given := c.options.Submit
	opts := dispatcher.SubmitOptions{
		Key: given.Key, Attempts: given.Attempts, Retries: given.Retries, Backoff: durationOf(given.BackoffSeconds), NotBefore: given.At,
	}
	if given.AfterSeconds > 0 {
		opts.NotBefore = time.Now().Add(durationOf(given.AfterSeconds))
	}
	if c.timeout > 0 {
		opts.Deadline = time.Now().Add(c.timeout)
	}
	id, err := c.conn.Host.Submit(c.ctx, c.action, opts)
	if err != nil {
		c.finish(exchange.StatusOf(err))
	} else {
		c.finish(wire.Status{Details: map[string]string{"id": id}})
	}
}

func (c *call) finish(status wire.Status) {
	defer c.conn.unfinished.Done()
	c.cancel(nil)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.session.Finish(0, wire.Ended, status)
}

// Handle implements exchange.Owner.
func (c *call) Handle(_ time.Duration, f *wire.Frame) {
	if f.Kind == wire.Cancel {
		c.cancel(cmp.Or(exchange.ErrorOf(f.Status), context.Canceled))
	}
}

// Ended implements exchange.Owner.
func (c *call) Ended(_ time.Duration, err error) {
	c.cancel(err)
	c.release()
	if c.releaseHold != nil {
		c.conn.holdTail(c.releaseHold)
	}
}

// A schemaCache holds the schemas that shapes stand for.
type schemaCache struct {
	byShape map[string]*mesh.Schema
	bytes   int
}

func (s *schemaCache) get(encoded []byte) (*mesh.Schema, error) {
	if schema := s.byShape[string(encoded)]; schema != nil {
		return schema, nil
	}
	var shape wire.Shape
	if err := shape.Read(encoded); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the call's action and ports are malformed: %v", err)
	}
	schema := &mesh.Schema{
		Name: shape.Action, Idempotent: shape.Idempotent,
		Inputs: portsOf(shape.Inputs, shape.StreamingInputs), Outputs: portsOf(shape.Outputs, shape.StreamingOutputs),
	}
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	if s.byShape == nil || s.bytes > schemasKeptBytes {
		*s = schemaCache{byShape: map[string]*mesh.Schema{}}
	}
	s.byShape[string(encoded)] = schema
	s.bytes += len(encoded)
	return schema, nil
}

func portsOf(names, streaming []string) []mesh.Port {
	ports := make([]mesh.Port, len(names))
	for i, name := range names {
		ports[i] = mesh.Port{Name: name, Type: mesh.TypeAny, Unary: !slices.Contains(streaming, name)}
	}
	return ports
}

func portNames(ports []mesh.Port) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	return names
}

// shapeOf is the inverse of [schemaCache.get].
func shapeOf(schema *mesh.Schema) []byte {
	streaming := func(ports []mesh.Port) []string {
		return portNames(slices.DeleteFunc(slices.Clone(ports), func(port mesh.Port) bool { return port.Unary }))
	}
	shape := wire.Shape{
		Action: schema.Name, Inputs: portNames(schema.Inputs), Outputs: portNames(schema.Outputs),
		StreamingInputs: streaming(schema.Inputs), StreamingOutputs: streaming(schema.Outputs), Idempotent: schema.Idempotent,
	}
	return shape.Append(nil)
}
