package dispatcher

import (
	"cmp"
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// ScheduleOptions say when a schedule makes its calls.
type ScheduleOptions struct {
	// Cron has five fields, or six with the seconds first, or is a word such as "@daily"
	// or "@every 90s".
	Cron string
	// Zone is a time zone such as "Europe/Paris", UTC by default. A time of day that its
	// clocks skip ticks when they jump, and one that they repeat ticks once.
	Zone string
	// SkipOverlap leaves a tick out while the last call is unfinished.
	SkipOverlap bool
	// CatchUp is how late a tick may still be made after an outage, an hour by default.
	CatchUp time.Duration
	// Timeout, if not 0, gives each call a deadline that long after it is made.
	Timeout time.Duration
	// These are the [SubmitOptions] of each call.
	Attempts, Retries int
	Backoff           time.Duration
	Owner             string
}

// A Schedule describes a stored schedule. Its calls have the group "schedule:NAME", and
// their tick, in RFC 3339, in the header "x-actionmesh-tick".
type Schedule struct {
	ScheduleOptions
	Name, Action string
	Paused       bool
	// Next is zero while it is paused. Last is the tick of the call LastCall, or zero.
	Next, Last time.Time
	LastCall   string
	// Of its ticks so far, Missed were too late to make, and Skipped would have overlapped.
	Made, Missed, Skipped int
}

// AddSchedule stores a, which has not started, as the call that the named schedule submits
// at each tick. Its inputs are at most 16 KiB. Adding the same schedule again changes
// nothing, and another one under its name is ALREADY_EXISTS.
//
// Workers, gateways and discovery services make the ticks, each once, so one of them must run.
func (d *Dispatcher) AddSchedule(ctx context.Context, name string, a *mesh.Action, opts ScheduleOptions) error {
	if opts.CatchUp != 0 && opts.CatchUp < time.Second || opts.Timeout < 0 {
		return refusal(mesh.InvalidArgument, "a schedule catches up for at least a second, and its timeout cannot be negative")
	}
	rule := job.Rule{Cron: opts.Cron, Zone: opts.Zone, SkipOverlap: opts.SkipOverlap, CatchUp: cmp.Or(opts.CatchUp, limit.CatchUp), Timeout: opts.Timeout}
	s := &submitter{Dispatcher: d, options: SubmitOptions{Attempts: opts.Attempts, Retries: opts.Retries, Backoff: opts.Backoff, Owner: opts.Owner}}
	s.store = func(ctx context.Context, submission job.Submission) (string, error) {
		if err := d.jobs.AddSchedule(ctx, name, rule, submission); err != nil {
			return "", err
		}
		return name, nil
	}
	_, err := s.call(ctx, a)
	return err
}

// Schedules returns all schedules, sorted by name.
func (d *Dispatcher) Schedules(ctx context.Context) ([]Schedule, error) {
	stored, err := d.jobs.Schedules(ctx)
	schedules := make([]Schedule, len(stored))
	for i, s := range stored {
		schedules[i] = Schedule{
			ScheduleOptions: ScheduleOptions{
				Cron: s.Cron, Zone: s.Zone, SkipOverlap: s.SkipOverlap, CatchUp: s.CatchUp, Timeout: s.Timeout,
				Attempts: s.Call.MaxAttempts, Retries: s.Call.Retries, Backoff: time.Duration(s.Call.Backoff) * time.Millisecond, Owner: s.Call.Owner,
			},
			Name: s.Name, Action: s.Call.Action, Paused: s.Paused, Next: timeOf(s.Next), Last: timeOf(s.Last), LastCall: s.LastCall,
			Made: s.Made, Missed: s.Missed, Skipped: s.Skipped,
		}
	}
	return schedules, err
}

// PauseSchedule stops the ticks of a schedule.
func (d *Dispatcher) PauseSchedule(ctx context.Context, name string) error {
	return d.jobs.PauseSchedule(ctx, name, true)
}

// ResumeSchedule lets a schedule tick again. The ticks of its pause are not made up for.
func (d *Dispatcher) ResumeSchedule(ctx context.Context, name string) error {
	return d.jobs.PauseSchedule(ctx, name, false)
}

// RemoveSchedule deletes a schedule, and leaves the calls that it has made.
func (d *Dispatcher) RemoveSchedule(ctx context.Context, name string) error {
	return d.jobs.RemoveSchedule(ctx, name)
}
