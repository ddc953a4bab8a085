package job

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/cron"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// schedulePrefix marks the timer of a schedule, and no call's id has it.
	schedulePrefix = "@"
	// scheduleGroup and its name make the Group of a schedule's calls.
	scheduleGroup = "schedule:"
	// tickHeader tells a call which tick it is for.
	tickHeader = "x-actionmesh-tick"
	// countedMisses bounds the missed ticks that one timer goes through.
	countedMisses = 10_000
)

// A Rule says when a schedule makes calls.
type Rule struct {
	Cron string `json:"cron"`
	Zone string `json:"zone,omitempty"`
	// SkipOverlap skips a tick while the last call is unfinished.
	SkipOverlap bool `json:"skip_overlap,omitempty"`
	// CatchUp is how late a tick may be made, and Timeout gives each call a deadline, if not 0.
	CatchUp time.Duration `json:"catch_up"`
	Timeout time.Duration `json:"timeout,omitempty"`
}

// A Schedule submits one call for each tick of its rule. It is one record, which each
// change replaces, and its next tick is a timer.
type Schedule struct {
	Rule
	Name   string `json:"name"`
	Paused bool   `json:"paused,omitempty"`
	// Call and Request are those of its calls.
	Call    Summary `json:"call"`
	Request []byte  `json:"request"`

	// The times are in milliseconds since the Unix epoch. Last is the tick of LastCall.
	Created  int64  `json:"created"`
	Next     int64  `json:"next,omitempty"`
	Last     int64  `json:"last,omitempty"`
	LastCall string `json:"last_call,omitempty"`
	// Of its ticks so far, Missed were too late and Skipped overlapped.
	Made    int `json:"made,omitempty"`
	Missed  int `json:"missed,omitempty"`
	Skipped int `json:"skipped,omitempty"`

	journal writer
}

func (s *Store) scheduleOf(name string) string { return s.inputOf("~schedule", name) }

// loadSchedule returns one with no name if there is none.
func (s *Store) loadSchedule(ctx context.Context, name string) (*Schedule, error) {
	if err := naming.Check("schedule name", name); err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	sch := &Schedule{journal: s.writer(s.scheduleOf(name), Position{})}
	sch.journal.replaces = true
	last, err := s.get(ctx, getRequest{Last: sch.journal.subject})
	if err != nil {
		return sch, ignoreAbsent(err)
	}
	sch.journal.at = last.next()
	if err := json.Unmarshal(last.body, sch); err != nil {
		return nil, mesh.Errorf(mesh.DataLoss, "the schedule %q is malformed: %w", name, err)
	}
	return sch, nil
}

// Schedule returns the named schedule, or NOT_FOUND.
func (s *Store) Schedule(ctx context.Context, name string) (*Schedule, error) {
	sch, err := s.loadSchedule(ctx, name)
	if err == nil && sch.Name == "" {
		return nil, mesh.Errorf(mesh.NotFound, "there is no schedule %q in the store %s", name, s.journals)
	}
	return sch, err
}

// save fails with ErrReplaced if the schedule has changed since it was read.
func (sch *Schedule) save(ctx context.Context, need need) error {
	body, _ := json.Marshal(sch) // all of its types can be encoded
	if most := sch.journal.store.recordBytes(); len(body) > most || need == forNewCall && len(body) > most-1<<10 {
		return mesh.Errorf(mesh.InvalidArgument, "the schedule %q, with its headers and schema, is over the %d bytes that one record holds at this broker", sch.Name, most)
	}
	if err := sch.journal.write(ctx, need, body, Summary{}, Summary{Extended: true}); err != nil {
		return err
	}
	return sch.arm(ctx)
}

// turn tells this state of the schedule from any other.
func (sch *Schedule) turn() int { return int(sch.journal.at.After) }

func (sch *Schedule) arm(ctx context.Context) error {
	if sch.Next == 0 {
		return nil
	}
	return sch.journal.store.setTimer(ctx, schedulePrefix+sch.Name, sch.turn(), sch.Next)
}

// advance makes Next the first tick after a time.
func (sch *Schedule) advance(spec *cron.Spec, after time.Time) {
	sch.Next = 0
	if next := spec.Next(after); !next.IsZero() {
		sch.Next = next.UnixMilli()
	}
}

// AddSchedule stores a schedule of calls like sub. Adding the same one again changes nothing.
func (s *Store) AddSchedule(ctx context.Context, name string, rule Rule, sub Submission) error {
	spec, err := cron.Parse(rule.Cron, rule.Zone)
	if err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	if len(scheduleGroup+name) > limit.Name {
		return mesh.Errorf(mesh.InvalidArgument, "the name of a schedule is at most %d bytes", limit.Name-len(scheduleGroup))
	}
	inline, err := gatherInline(ctx, sub.Inputs)
	if err == nil {
		err = s.ensureQueue(ctx, Timers, "")
	}
	if err != nil {
		return err
	}
	now, err := s.upgrade(ctx)
	if err = cmp.Or(err, s.needUpgrade(now, "a schedule")); err != nil {
		return err
	}
	// Each call has a trace of its own.
	sub.Headers = maps.Clone(sub.Headers)
	maps.DeleteFunc(sub.Headers, func(name, _ string) bool { return strings.HasPrefix(name, "x-otel-") })
	sub.Group = scheduleGroup + name
	call, request := sub.summary(), sub.request(&upload{id: "none", inline: inline})
	call.Extended = false // as it will be read
	for {
		sch, err := s.loadSchedule(ctx, name)
		switch {
		case err != nil:
			return err
		case sch.Name == "":
			sch.Name, sch.Rule, sch.Call, sch.Request, sch.Created = name, rule, call, request, time.Now().UnixMilli()
			sch.advance(spec, time.Now())
			s.guard(ctx, schedulePrefix+name)
			if err := sch.save(ctx, forNewCall); err != ErrReplaced {
				return err
			}
		case sch.Rule == rule && sch.Call == call && s.sameRequests(sch.Request, request):
			return sch.arm(ctx)
		default:
			return mesh.Errorf(mesh.AlreadyExists, "there is another schedule named %q; remove it first", name)
		}
	}
}

func (s *Store) sameRequests(a, b []byte) bool {
	first, ok := s.readRequest(a)
	second, _ := s.readRequest(b)
	return ok && bytes.Equal(first.frame.Shape, second.frame.Shape) && bytes.Equal(first.frame.Call.Inputs, second.frame.Call.Inputs) &&
		maps.Equal(lasting(first.Headers), lasting(second.Headers))
}

// gatherInline returns the frames of inputs, which must fit in a request.
func gatherInline(ctx context.Context, inputs []*queue.Queue) (inline []byte, _ error) {
	for i, input := range inputs {
		for {
			value, err := input.Next(ctx)
			if err == io.EOF {
				inline = (&wire.Frame{Kind: wire.End, Port: i, End: input.State().End}).Append(inline)
				break
			} else if err != nil {
				return nil, err
			}
			data := exchange.DataFrame(i, value)
			if inline = data.Append(inline); len(inline) > limit.InlineInputs {
				return nil, mesh.Errorf(mesh.InvalidArgument, "the inputs of a schedule are over the limit of %d bytes", limit.InlineInputs)
			}
		}
	}
	return inline, nil
}

// PauseSchedule stops a schedule's ticks, or lets them go on from now.
func (s *Store) PauseSchedule(ctx context.Context, name string, paused bool) error {
	for {
		sch, err := s.Schedule(ctx, name)
		if err != nil {
			return err
		} else if sch.Paused == paused {
			return sch.arm(ctx)
		}
		spec, err := cron.Parse(sch.Cron, sch.Zone)
		if err != nil {
			return err
		}
		sch.Paused, sch.Next = paused, 0
		if !paused {
			sch.advance(spec, time.Now())
			s.guard(ctx, schedulePrefix+name)
		}
		if err := sch.save(ctx, forState); err != ErrReplaced {
			return err
		}
	}
}

// RemoveSchedule deletes a schedule, and leaves its calls.
func (s *Store) RemoveSchedule(ctx context.Context, name string) error {
	if _, err := s.Schedule(ctx, name); err != nil {
		return err
	}
	return s.purge(ctx, s.scheduleOf(name), 0)
}

// Schedules returns all schedules, by name.
func (s *Store) Schedules(ctx context.Context) (all []*Schedule, _ error) {
	info, err := s.streamInfo(ctx, s.journals, s.scheduleOf("*"))
	if jet.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		sch, err := s.loadSchedule(ctx, strings.TrimPrefix(subject, s.scheduleOf("")))
		if err != nil {
			return nil, err
		} else if sch.Name != "" {
			all = append(all, sch)
		}
	}
	return all, nil
}

// tick serves a schedule's timer, and reports whether that is still needed.
func (s *Store) tick(ctx context.Context, name string, t Ticket) (needed bool, _ error) {
	sch, err := s.loadSchedule(ctx, name)
	switch {
	case err != nil:
		return true, err
	case sch.turn() != t.Turn:
		return false, sch.arm(ctx) // whoever changed it may have died before that
	case !t.isDue():
		return true, nil
	}
	spec, err := cron.Parse(sch.Cron, sch.Zone)
	if err != nil {
		return true, err
	}
	if missed := sch.passMissed(spec); missed > 0 {
		slog.Warn("actionmesh: a schedule has missed ticks", "schedule", name, "ticks", missed)
	} else if err := sch.call(ctx); err != nil {
		return true, err
	} else {
		sch.advance(spec, time.UnixMilli(sch.Next))
	}
	if err := sch.save(ctx, forState); err != ErrReplaced {
		return false, err
	}
	return true, nil
}

// passMissed moves Next past the ticks that are too late to make.
func (sch *Schedule) passMissed(spec *cron.Spec) (missed int) {
	for ; missed < countedMisses && sch.Next != 0 && time.Since(time.UnixMilli(sch.Next)) > sch.CatchUp; missed++ {
		sch.advance(spec, time.UnixMilli(sch.Next))
	}
	sch.Missed += missed
	return missed
}

// call submits the call of the tick Next. Its key makes that one call, however many try.
func (sch *Schedule) call(ctx context.Context) error {
	s := sch.journal.store
	if sch.SkipOverlap && sch.LastCall != "" {
		last, err := s.load(ctx, sch.LastCall)
		if err != nil {
			return err
		} else if last.State == Waiting || last.State == Running {
			sch.Skipped++
			return nil
		}
	}
	request, ok := s.readRequest(sch.Request)
	if !ok {
		return mesh.Errorf(mesh.DataLoss, "the request of the schedule %q is malformed", sch.Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sub := request.submission(ctx, &sch.Call)
	sub.Key = fmt.Sprint("\x00schedule ", sch.Name, " ", sch.Created, " ", sch.Next)
	sub.Headers = maps.Collect(maps.All(sub.Headers))
	sub.Headers[tickHeader] = time.UnixMilli(sch.Next).UTC().Format(time.RFC3339)
	if sch.Timeout > 0 {
		sub.Deadline = time.Now().Add(sch.Timeout)
	}
	id, err := s.Submit(ctx, sub)
	if err != nil {
		return err
	}
	sch.Last, sch.LastCall = sch.Next, id
	sch.Made++
	return nil
}
