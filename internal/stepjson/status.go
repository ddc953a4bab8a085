package stepjson

import (
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
)

// A Status is a [dispatcher.Status]. Each protocol has its own form E of an error.
type Status[E any] struct {
	ID        string           `json:"id"`
	Action    string           `json:"action"`
	State     dispatcher.State `json:"state"`
	Attempt   int              `json:"attempt"`
	Worker    string           `json:"worker,omitempty"`
	Submitted time.Time        `json:"submitted"`
	Updated   time.Time        `json:"updated"`
	Error     *E               `json:"error,omitempty"`
	Priority  int              `json:"priority"`
	Tenant    string           `json:"tenant,omitempty"`
	Version   string           `json:"version,omitempty"`
	Parent    string           `json:"parent,omitempty"`

	// Only durable calls have these.
	Dormant bool      `json:"dormant,omitempty"`
	Until   time.Time `json:"until,omitzero"`
	Waits   []Step    `json:"waits,omitempty"`
	Retried int       `json:"retried,omitempty"`
	Setback *Error    `json:"setback,omitempty"`

	// Only live calls have these. Their Kind is "live".
	Kind   string  `json:"kind,omitempty"`
	Caller string  `json:"caller,omitempty"`
	Trace  string  `json:"trace_id,omitempty"`
	Waited float64 `json:"waited_seconds,omitempty"`
	Ran    float64 `json:"ran_seconds,omitempty"`
}

// StatusOf describes a call whose error, if it has one, is failure.
func StatusOf[E any](s dispatcher.Status, failure *E) Status[E] {
	status := Status[E]{
		ID: s.ID, Action: s.Action, State: s.State, Attempt: s.Attempt, Worker: s.Worker, Submitted: s.Submitted.UTC(), Updated: s.Updated.UTC(),
		Error: failure, Priority: s.Priority, Tenant: s.Tenant, Version: s.Version, Parent: s.Parent,
		Dormant: s.Dormant, Until: s.Until.UTC(), Waits: List(s.Waits()), Retried: s.Retried, Setback: errorOf(s.Setback),
		Caller: s.Caller, Trace: s.TraceID, Waited: s.Waited.Seconds(), Ran: s.Ran.Seconds(),
	}
	if s.Live {
		status.Kind = "live"
	}
	return status
}
