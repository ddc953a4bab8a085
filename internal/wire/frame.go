// Package wire is the MessagePack format of the mesh, and its subjects.
// docs/reference/protocol.md describes both.
package wire

import (
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
)

// A Kind says what a frame means.
type Kind int

// Frames that travel over core NATS, and may be lost.
const (
	Offer   Kind = 1  // a caller has a call for any one worker
	Want    Kind = 2  // a caller has calls waiting
	Claim   Kind = 3  // a worker holds a slot for an offer or a want
	Busy    Kind = 4  // a worker could serve it, but has no free slot
	Unfit   Kind = 5  // a worker cannot serve the call's ports
	Release Kind = 6  // a caller has no use for a claim
	Probe   Kind = 7  // asks for any message in return
	Reset   Kind = 8  // says why the sender raised the link's epoch
	Present Kind = 9  // a worker says which version it serves, and what the route is
	Invite  Kind = 10 // a peer says where it takes a direct link
)

// Frames that travel on a link, in order and once.
const (
	Start   Kind = 16 // a caller commits a call to one worker
	Started Kind = 17 // a worker has taken a call
	Data    Kind = 18 // values of a port
	End     Kind = 19 // the end of a port
	Credit  Kind = 20 // a reader has room for more
	Cancel  Kind = 21 // a caller has given up
	Finish  Kind = 22 // the last frame of a call
	Leave   Kind = 23 // a worker is draining, and asks for a resumable call to be moved
)

// Frames that are stored with a durable call, besides Data, End and Finish.
const (
	Submitted Kind = 32 // the request
	Attempt   Kind = 33 // a worker has begun to run it
	Select    Kind = 34 // names the port of the Data and End frames that follow
)

// Hello opens a socket to an SDK. docs/reference/socket-protocol.md describes that protocol.
const Hello Kind = 48

// An Outcome says what a caller may do after a Finish frame.
type Outcome int

const (
	// Ended makes the status the call's result.
	Ended Outcome = iota
	// Requeue says that the call did not start, and should go to any worker.
	Requeue
	// Interrupted says that the worker is going away. An idempotent or resumable call may move.
	Interrupted
)

// LogPort is the port number of a call's log.
const LogPort = -1

// A Status is the wire form of a mesh.Error. Code 0 is success.
type Status struct {
	Code       int
	Message    string
	NotStarted bool
	Details    map[string]string
}

// An Invocation is what a worker needs to run a call, besides its shape and ancestors.
type Invocation struct {
	ID      string // empty in an offer that may only be claimed
	Attempt int
	Timeout time.Duration // 0 is none
	Headers map[string]string
	// Log asks for log records of LogLevel and above.
	Log      bool
	LogLevel int
	// Inputs holds the Data and End frames of inputs that ride with the call.
	Inputs []byte
}

// Steering is what an Offer, a Want or a Start says of its place in a queue.
type Steering struct {
	steer.Share
	// Routed says that the caller has followed the action's route, or need not.
	Routed bool
	// RollCall makes a want a question, which each worker that fits answers with Present.
	RollCall bool
}

// A Presence is the content of a Present frame.
type Presence struct {
	Version string
	// Leaving says that the worker takes no more calls, for now or for good.
	Leaving bool
	// Turn is about how often one of the action's slots comes free while all are
	// in use, or 0 if no call has shown that yet.
	Turn time.Duration
	// Route is the action's route as JSON, if it has one. Revision orders the routes
	// that different workers know.
	Route    []byte
	Revision int64
}

// A Frame is any frame; each kind uses some of the fields. Byte slices of a
// decoded frame point into the message.
type Frame struct {
	Kind Kind
	// Ref is the caller's number for an offer, a want or a started attempt.
	// Frames from the worker's side carry it negated.
	Ref int64

	// Worker tells apart the workers of one peer. Token names a held slot.
	Worker, Token int64
	Idempotent    bool
	Resumable     bool
	// Waiting is how many calls a want stands for, and Age how old the oldest is.
	Waiting int
	Age     time.Duration

	Shape     []byte // an encoded Shape
	Ancestors []string
	Call      Invocation
	Steering  Steering
	Presence  *Presence
	// Options is a JSON object, which only Start and Hello frames on a socket have.
	Options []byte
	// Version is that of the socket protocol, in a Hello frame.
	Version int

	// Port is a position in the shape's inputs or outputs, or LogPort.
	Port int
	// Name is the port of a Select frame, or the action's version in a Started one. Schema
	// is the JSON of an action. An Invite has its address in Name, the fingerprint of a
	// certificate in Type, and a token in Data.
	Name   string
	Schema []byte
	Type   []byte
	Data   []byte
	// Packed counts the values of a run; More says that a lone value goes on in
	// the port's next Data frame.
	Packed     int
	More       bool
	Time       int64 // nanoseconds since the Unix epoch, or 0
	Attributes map[string]string
	End        queue.End
	Credit     queue.Amount

	Outcome Outcome
	Status  Status
}

// fields is the one description of each kind, for writing and for reading.
func (f *Frame) fields(c *coder) {
	integer(c, &f.Kind)
	integer(c, &f.Ref)
	switch f.Kind {
	case Offer:
		integer(c, &f.Worker)
		f.request(c)
		f.call(c)
		f.steering(c)
	case Want:
		integer(c, &f.Worker)
		f.backlog(c)
		f.request(c)
		f.steering(c)
	case Invite:
		c.text(&f.Name)
		c.bytes(&f.Type, false)
		c.bytes(&f.Data, false)
	case Present:
		integer(c, &f.Worker)
		f.presence(c)
	case Claim:
		f.claim(c)
		c.boolean(&f.Idempotent)
		c.boolean(&f.Resumable)
	case Started:
		c.boolean(&f.Resumable)
		c.text(&f.Name)
	case Release:
		f.claim(c)
	case Start:
		f.claim(c)
		f.backlog(c)
		f.request(c)
		f.call(c)
		c.bytes(&f.Options, true)
		f.steering(c)
	case Hello:
		integer(c, &f.Version)
		c.bytes(&f.Options, true)
	case Data:
		integer(c, &f.Port)
		c.bytes(&f.Type, true)
		c.bytes(&f.Data, false)
		integer(c, &f.Packed)
		c.boolean(&f.More)
		integer(c, &f.Time)
		c.pairs(&f.Attributes, true)
	case End:
		integer(c, &f.Port)
		integer(c, &f.End)
		f.status(c)
	case Credit:
		integer(c, &f.Port)
		integer(c, &f.Credit.Bytes)
		integer(c, &f.Credit.Chunks)
	case Finish:
		integer(c, &f.Outcome)
		f.status(c)
	case Unfit, Reset, Cancel:
		f.status(c)
	case Submitted:
		c.bytes(&f.Shape, false)
		c.bytes(&f.Schema, true)
		c.boolean(&f.Idempotent)
		c.text(&f.Call.ID)
		c.pairs(&f.Call.Headers, false)
		c.bytes(&f.Call.Inputs, false)
	case Attempt:
		c.bytes(&f.Schema, true)
	case Select:
		c.text(&f.Name)
	case Busy, Probe, Leave:
	}
}

func (f *Frame) claim(c *coder) {
	integer(c, &f.Worker)
	integer(c, &f.Token)
}

func (f *Frame) backlog(c *coder) {
	integer(c, &f.Waiting)
	c.duration(&f.Age)
}

func (f *Frame) request(c *coder) {
	c.bytes(&f.Shape, false)
	c.names(&f.Ancestors)
}

func (f *Frame) call(c *coder) {
	c.text(&f.Call.ID)
	integer(c, &f.Call.Attempt)
	c.duration(&f.Call.Timeout)
	c.pairs(&f.Call.Headers, false)
	c.boolean(&f.Call.Log)
	integer(c, &f.Call.LogLevel)
	c.bytes(&f.Call.Inputs, false)
}

func (f *Frame) steering(c *coder) {
	if !c.reading && f.Steering == (Steering{}) {
		return // these come last, and would be left out
	}
	integer(c, &f.Steering.Priority)
	c.text(&f.Steering.Tenant)
	integer(c, &f.Steering.Weight)
	c.boolean(&f.Steering.Routed)
	c.boolean(&f.Steering.RollCall)
}

func (f *Frame) presence(c *coder) {
	if c.reading {
		f.Presence = new(Presence)
	}
	c.text(&f.Presence.Version)
	c.boolean(&f.Presence.Leaving)
	c.duration(&f.Presence.Turn)
	c.bytes(&f.Presence.Route, true)
	integer(c, &f.Presence.Revision)
}

func (f *Frame) status(c *coder) {
	integer(c, &f.Status.Code)
	c.text(&f.Status.Message)
	c.boolean(&f.Status.NotStarted)
	c.pairs(&f.Status.Details, true)
}

// Append appends the encoded frame to body.
func (f *Frame) Append(body []byte) []byte {
	c := writer(body)
	f.fields(&c)
	return c.written()
}

// Read replaces f with the first frame of body, and returns what follows it.
// A kind that it does not know is returned with no other field but Ref.
func (f *Frame) Read(body []byte) (rest []byte, err error) {
	*f = Frame{}
	c := reader(body)
	f.fields(&c)
	return c.finish()
}

// A Shape names an action and the ports that a call uses. Frames carry it
// encoded, so that both sides can cache by its bytes.
type Shape struct {
	Action          string
	Inputs, Outputs []string

	// Only a shape on a socket has these, since it stands in for a schema.
	StreamingInputs, StreamingOutputs []string
	Idempotent                        bool
}

func (s *Shape) fields(c *coder) {
	c.text(&s.Action)
	c.names(&s.Inputs)
	c.names(&s.Outputs)
	c.names(&s.StreamingInputs)
	c.names(&s.StreamingOutputs)
	c.boolean(&s.Idempotent)
}

// pinPrefix begins a last output that is no port, and names the version to which
// the call is pinned. A worker that knows nothing of pins lacks that output, and
// so refuses the call, where it would skip a field of its own.
const pinPrefix = "__version:"

// Pin limits the shape to workers with a version, unless that is empty.
func (s *Shape) Pin(version string) {
	if version != "" {
		s.Outputs = append(slices.Clip(s.Outputs), pinPrefix+version)
	}
}

// Unpin undoes Pin, and returns the version or "".
func (s *Shape) Unpin() string {
	last := len(s.Outputs) - 1
	if last < 0 || !strings.HasPrefix(s.Outputs[last], pinPrefix) {
		return ""
	}
	version := s.Outputs[last][len(pinPrefix):]
	s.Outputs = s.Outputs[:last]
	return version
}

// deliveredInput is the last input of a call that has moved. Its one value is what the
// reader has had. A worker whose action is not resumable lacks it, and so refuses the call.
const deliveredInput = "__delivered"

// Resumed returns a well-formed encoded shape as that of a call that has moved.
func Resumed(encoded []byte) []byte {
	var s Shape
	_ = s.Read(encoded)
	s.Inputs = append(s.Inputs, deliveredInput)
	return s.Append(nil)
}

// Unresume undoes [Resumed], and reports whether there was anything to undo.
func (s *Shape) Unresume() bool {
	last := len(s.Inputs) - 1
	if last < 0 || s.Inputs[last] != deliveredInput {
		return false
	}
	s.Inputs = s.Inputs[:last]
	return true
}

// Append appends the encoded shape to data.
func (s *Shape) Append(data []byte) []byte {
	c := writer(data)
	s.fields(&c)
	return c.written()
}

// Read replaces s with the shape in data.
func (s *Shape) Read(data []byte) error {
	*s = Shape{}
	c := reader(data)
	s.fields(&c)
	_, err := c.finish()
	return err
}
