// Package history records how calls end, in three bounded streams: failures, a sample
// of the other calls, and figures that count them all. docs/reference/history.md describes the format.
//
// Nothing here is on a call's path but [Recorder.Add], which only takes a lock. A store
// that is full, slow or forbidden costs records, and never a call.
package history

import (
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// Format is the version of what is stored.
const Format = 1

// A Record says how one call has ended. It holds none of its values.
type Record struct {
	ID string `json:"id"`
	// Action is empty if the call has named none that its gateway knows.
	Action  string `json:"action,omitempty"`
	Durable bool   `json:"durable,omitempty"`
	Parent  string `json:"parent,omitempty"`
	Trace   string `json:"trace,omitempty"`
	// Caller is the calling peer, and Owner the client for which it has called, if any.
	Caller   string `json:"caller,omitempty"`
	Owner    string `json:"owner,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Priority int    `json:"priority,omitempty"`
	// Worker is empty if none has taken the call. Version is that of its action.
	Worker   string `json:"worker,omitempty"`
	Version  string `json:"version,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	Moves    []Move `json:"moves,omitempty"`
	// ByWorker marks a worker's account of a live call, which stands in for its caller's.
	ByWorker bool `json:"by_worker,omitempty"`

	// Waited is the time before a worker took the call, and Ran the time since.
	Waited time.Duration `json:"waited,omitempty"`
	Ran    time.Duration `json:"ran,omitempty"`
	// Ended is by the broker's clock in a record that has been read.
	Ended time.Time `json:"-"`

	Code       mesh.Code `json:"code,omitempty"`
	Message    string    `json:"message,omitempty"`
	NotStarted bool      `json:"not_started,omitempty"`
	// Exhausted says that a durable call has lost a worker in each of its attempts.
	Exhausted bool `json:"exhausted,omitempty"`
}

// A Move is a call's leaving a worker, After the call was made.
type Move struct {
	From   string        `json:"from"`
	Reason string        `json:"reason"`
	After  time.Duration `json:"after"`
}

// IsFailure reports whether a call that ends with code has failed. One that is cancelled has not.
func IsFailure(code mesh.Code) bool { return code != mesh.OK && code != mesh.Canceled }

// State returns the final state, by the names that durable calls have.
func (r *Record) State() string {
	switch {
	case r.Exhausted:
		return "exhausted"
	case r.Code == mesh.OK:
		return "succeeded"
	case r.Code == mesh.Canceled:
		return "cancelled"
	}
	return "failed"
}

// Err returns the call's status.
func (r *Record) Err() error {
	if r.Code == mesh.OK {
		return nil
	}
	return &mesh.Error{Code: r.Code, Message: r.Message, NotStarted: r.NotStarted}
}

func (r *Record) setStatus(err error) {
	status := mesh.ErrorOf(err)
	if status == nil {
		return
	}
	r.Code, r.Message, r.NotStarted = status.Code, status.Message, status.NotStarted
	if len(r.Message) > limit.HistoryMessage {
		r.Message = strings.ToValidUTF8(r.Message[:limit.HistoryMessage], "") + "..."
	}
}

// NoCall is the one answer for a call that is not known and one that is another's.
func NoCall(id string) error {
	return mesh.Errorf(mesh.NotFound, "there is no call %.140q: the id is unknown, the call has expired, or it has succeeded and was not among those sampled", id)
}
