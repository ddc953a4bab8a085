package history

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
)

// A CallJSON is a record as the command line and the gateway show it.
type CallJSON struct {
	ID       string     `json:"id"`
	Action   string     `json:"action"`
	State    string     `json:"state"`
	Durable  bool       `json:"durable"`
	Ended    time.Time  `json:"ended"`
	Waited   float64    `json:"waited_seconds"`
	Ran      float64    `json:"ran_seconds"`
	Error    *errorJSON `json:"error,omitempty"`
	Caller   string     `json:"caller,omitempty"`
	Owner    string     `json:"owner,omitempty"`
	Tenant   string     `json:"tenant,omitempty"`
	Priority int        `json:"priority"`
	Worker   string     `json:"worker,omitempty"`
	Version  string     `json:"version,omitempty"`
	Attempt  int        `json:"attempt"`
	Moves    []moveJSON `json:"moves,omitempty"`
	Parent   string     `json:"parent,omitempty"`
	Trace    string     `json:"trace_id,omitempty"`
}

type errorJSON struct {
	Code       string `json:"code"`
	Message    string `json:"message"`
	NotStarted bool   `json:"not_started"`
}

type moveJSON struct {
	From   string  `json:"from"`
	Reason string  `json:"reason"`
	After  float64 `json:"after_seconds"`
}

// JSON describes records. It is never nil.
func JSON(records []Record) []CallJSON {
	calls := make([]CallJSON, len(records))
	for i, r := range records {
		calls[i] = CallJSON{
			ID: r.ID, Action: r.Action, State: r.State(), Durable: r.Durable, Ended: r.Ended.UTC(), Waited: r.Waited.Seconds(), Ran: r.Ran.Seconds(),
			Caller: r.Caller, Owner: r.Owner, Tenant: r.Tenant, Priority: steer.Share{Priority: r.Priority}.Level(), Worker: r.Worker, Version: r.Version,
			Attempt: r.Attempts, Parent: r.Parent, Trace: r.Trace,
		}
		if r.Err() != nil {
			calls[i].Error = &errorJSON{r.Code.String(), r.Message, r.NotStarted}
		}
		for _, move := range r.Moves {
			calls[i].Moves = append(calls[i].Moves, moveJSON{move.From, move.Reason, move.After.Seconds()})
		}
	}
	return calls
}
