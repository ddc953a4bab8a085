package job

import (
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// Format is the latest version of what is stored. A call that uses nothing of it is
// stored in format 1, which older releases run and read.
const Format = 2

// labelHeader is the NATS header that holds a record's label, so that calls can
// be listed without their data.
const labelHeader = "Am-Record"

// A State is where a call stands. It is empty until its request is stored whole.
type State string

const (
	Waiting   State = "waiting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Exhausted State = "exhausted"
)

// Final reports whether nothing follows the state.
func (s State) Final() bool { return s != "" && s != Waiting && s != Running }

// A Position is a place on a journal: before the record with Number, which comes
// after the stream sequence After.
type Position struct {
	After  uint64 `json:"after"`
	Number uint64 `json:"number"`
}

// A Summary is what every record of a log says of its call.
type Summary struct {
	// Extended says that the call is stored in format 2.
	Extended bool `json:"-"`

	Action string `json:"action"`
	State  State  `json:"state"`
	// Submitted and Deadline are in milliseconds since the Unix epoch.
	Submitted int64 `json:"submitted"`
	Deadline  int64 `json:"deadline,omitempty"`
	// Digest covers the action, the inputs and the headers of a call with a key.
	Digest string `json:"digest,omitempty"`
	// Owner is the subject of the identity that submitted it, if it had one.
	Owner       string `json:"owner,omitempty"`
	MaxAttempts int    `json:"max_attempts"`
	// Group is the submitter's label, and Late names the input that is a [Late].
	Group string `json:"group,omitempty"`
	Late  string `json:"late,omitempty"`

	// These steer the call. An older release drops them when it writes, so the request
	// has the version too.
	Priority int    `json:"priority,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Weight   int    `json:"weight,omitempty"`
	Affinity string `json:"affinity,omitempty"`
	Version  string `json:"version,omitempty"`

	// The latest attempt, and where its entry is.
	Attempt    int      `json:"attempt,omitempty"`
	Worker     string   `json:"worker,omitempty"`
	Idempotent bool     `json:"idempotent,omitempty"`
	Begin      Position `json:"begin,omitzero"`
	// Lost counts the attempts whose worker did not hand the call back.
	Lost int `json:"lost,omitempty"`

	Code mesh.Code `json:"code,omitempty"`

	// An older release drops these too, which does no harm. Lease is that of the worker
	// in milliseconds, if it stores signs of life. Company and Strikes are for [Call.Lose].
	Lease   int64   `json:"lease,omitempty"`
	Company Company `json:"company,omitempty"`
	Strikes int     `json:"strikes,omitempty"`

	// Resumable says that the next attempt carries on from this one's outputs, and Moves counts
	// the lost workers after which that has happened. Ticket is the subject on which the ticket
	// of a call that can move is handed back.
	Resumable bool   `json:"resumable,omitempty"`
	Moves     int    `json:"moves,omitempty"`
	Ticket    string `json:"ticket,omitempty"`

	// The rest is format 2. Parent is the call that made this one as a step.
	Parent string `json:"parent,omitempty"`
	// Retried of Retries have been used. Backoff is in milliseconds.
	Retries int   `json:"retries,omitempty"`
	Retried int   `json:"retried,omitempty"`
	Backoff int64 `json:"backoff,omitempty"`
	// Wake is when a waiting call needs a worker, in milliseconds since the Unix epoch.
	// One that is Suspended also needs one when a signal comes or a child ends.
	Wake      int64 `json:"wake,omitempty"`
	Suspended bool  `json:"suspended,omitempty"`
	// Hasty says that the handler had more to do when it was suspended.
	Hasty bool `json:"hasty,omitempty"`
	// Turn counts how often the call has given its ticket up.
	Turn int `json:"turn,omitempty"`

	// Steps says that its handler has steps. Checkpoint is then the number of the entry
	// up to which its outputs stand, whatever happens.
	Steps      bool   `json:"steps,omitempty"`
	Checkpoint uint64 `json:"checkpoint,omitempty"`
	// Waits is the entry that lists the signals which the call waits for, or zero.
	Waits Position `json:"waits,omitzero"`
	// Children says that it has had a step that is a call.
	Children bool `json:"children,omitempty"`
}

// Steering returns what steers the call.
func (s *Summary) Steering() steer.Options {
	return steer.Options{Share: steer.Share{Priority: s.Priority, Tenant: s.Tenant, Weight: s.Weight}, Affinity: s.Affinity, Version: s.Version}
}

// Queue returns the queue in which the call waits.
func (s *Summary) Queue() Queue {
	q := queueOf(s.Action, s.Steering())
	q.Extended = s.Extended
	return q
}

// Dormant reports whether the call waits for something else than a worker.
func (s *Summary) Dormant() bool {
	return s.State == Waiting && (s.Suspended || s.Wake > time.Now().UnixMilli())
}

func (s *Summary) format() int {
	if s.Extended {
		return Format
	}
	return 1
}

func (s *Summary) overdue(by time.Duration) bool {
	return s.Deadline != 0 && time.Now().Add(-by).UnixMilli() >= s.Deadline
}

// A label is all of a record but its body.
type label struct {
	Format int    `json:"format"`
	Number uint64 `json:"number"`
	// An entry is cut into parts, from 0. More says that another follows.
	Part int  `json:"part,omitempty"`
	More bool `json:"more,omitempty"`
	// Writer lets a writer that got no answer recognise its own record.
	Writer string  `json:"writer"`
	Call   Summary `json:"call,omitzero"`
	// Of is the call that a record outside a log belongs to.
	Of string `json:"of,omitempty"`
	// Adrift says that a resumable call waits for its next worker. It is stored as running,
	// or a reader of an older release would take its outputs so far for void.
	Adrift bool `json:"adrift,omitempty"`
}

// A record is one message of a journal.
type record struct {
	label
	subject string
	// pending counts the records that follow it. Only one from a page has it.
	pending int

	sequence uint64
	time     time.Time
	body     []byte
}

func (r *record) next() Position { return Position{r.sequence, r.Number + 1} }

func readRecord(header nats.Header, sequence uint64, stored time.Time, body []byte) (record, error) {
	r := record{sequence: sequence, time: stored, body: body}
	if err := json.Unmarshal([]byte(header.Get(labelHeader)), &r.label); r.Format > Format {
		return r, mesh.Errorf(mesh.FailedPrecondition, "the call is stored in format %d, and this program reads up to %d; upgrade it", r.Format, Format)
	} else if err != nil || r.Format < 1 {
		return r, mesh.Errorf(mesh.DataLoss, "message %d in the store is not a record of a call", sequence)
	}
	r.Call.Extended = r.Format > 1
	if r.Adrift {
		r.Call.State = Waiting
	}
	return r, nil
}
