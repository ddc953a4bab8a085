package job

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/steps"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// These tests delete the second of two writes, as if its writer had died before it.

func quickStore(t *testing.T) *Store {
	return openStore(t, bus.Config{Lease: time.Second})
}

func runTimers(t *testing.T, s *Store) {
	var running sync.WaitGroup
	running.Go(func() { s.RunTimers(t.Context()) })
	t.Cleanup(running.Wait)
}

func storedAs(t *testing.T, s *Store, sub Submission) *Call {
	_, err := s.Submit(check.Context(t), sub)
	check.OK(t, err)
	c, err := s.Load(check.Context(t), sub.ID)
	check.OK(t, err)
	return c
}

// suspendedIn returns a call that rests in a step.
func suspendedIn(t *testing.T, s *Store, step steps.Step) *Call {
	ctx, schema := check.Context(t), &mesh.Schema{Name: "work", Steps: true}
	c := storedAs(t, s, Submission{ID: "parent", Action: "work", Schema: schema})
	check.OK(t, c.Start(ctx, Attempt{Worker: "worker", Schema: schema, Idempotent: true, Past: new(Past)}))
	saved := Checkpoint{Steps: []steps.Step{step}}
	if step.Kind == steps.KindWait {
		saved.Waits, saved.WaitsChanged = saved.Steps, true
	}
	check.OK(t, c.Save(ctx, nil, saved))
	check.OK(t, c.Suspend(ctx, saved.Steps, false))
	return c
}

func hasTicket(ctx context.Context, c *Call) bool {
	info, err := c.store.streamInfo(ctx, c.store.queues, c.ticket())
	return err == nil && len(info.State.Subjects) == 1
}

func TestASignalWakesItsCallThoughItsSenderDies(t *testing.T) {
	t.Parallel()
	s, ctx := quickStore(t), check.Context(t)
	c := suspendedIn(t, s, steps.Step{Name: "approve", Kind: steps.KindWait})
	check.OK(t, s.Signal(ctx, c.ID, "approve", json.RawMessage("true")))
	s.withdraw(ctx, c.ticket())
	runTimers(t, s)
	check.Eventually(t, "the call has a ticket", func() bool { return hasTicket(ctx, c) })
}

func TestACallIsQueuedThoughItsSubmitterDies(t *testing.T) {
	t.Parallel()
	s, ctx := openStore(t, bus.Config{Lease: time.Second, Retention: time.Second}), check.Context(t)
	c := storedAs(t, s, Submission{ID: "forgotten", Action: "work"})
	s.withdraw(ctx, c.ticket())
	Open(s.bus, s.monitor, s.history).Sweep() // the submitter's own sweep may have come before the purge
	check.Eventually(t, "the call has a ticket", func() bool { return hasTicket(ctx, c) })
}

func TestACancelledChildWakesItsParentThoughItsCancellerDies(t *testing.T) {
	t.Parallel()
	s, ctx := quickStore(t), check.Context(t)
	parent := suspendedIn(t, s, steps.Step{Name: "child", Kind: steps.KindCall, Child: "child"})
	storedAs(t, s, Submission{ID: "child", Action: "work", Parent: parent.ID})
	_, err := s.Cancel(ctx, "child")
	check.OK(t, err)
	s.withdraw(ctx, parent.ticket())
	runTimers(t, s)
	check.Eventually(t, "the parent has a ticket", func() bool { return hasTicket(ctx, parent) })
}

func TestAScheduleTicksThoughWhoeverAddsItDies(t *testing.T) {
	t.Parallel()
	s, ctx := quickStore(t), check.Context(t)
	check.OK(t, s.AddSchedule(ctx, "often", Rule{Cron: "@every 1s", CatchUp: time.Hour}, Submission{Action: "work"}))
	sch, err := s.Schedule(ctx, "often")
	check.OK(t, err)
	s.withdraw(ctx, fmt.Sprintf("%squeue.%s.@often~%d~%d", s.subjects, Timers, sch.turn(), sch.Next))
	runTimers(t, s)
	check.Eventually(t, "the schedule has ticked", func() bool {
		sch, err := s.Schedule(ctx, "often")
		return err == nil && sch.Made > 0
	})
}

func TestAChildIsQueuedThoughItsParentsWorkerDies(t *testing.T) {
	t.Parallel()
	s, ctx := quickStore(t), check.Context(t)
	parent := storedAs(t, s, Submission{ID: "parent", Action: "work"})
	start(t, parent, true)
	child := storedAs(t, s, Submission{ID: "child", Action: "work", Parent: parent.ID})
	s.withdraw(ctx, child.ticket())
	check.OK(t, parent.Lose(ctx))
	start(t, parent, true)
	waitsFor := []steps.Step{{Name: "child", Kind: steps.KindCall, Child: child.ID}}
	check.OK(t, parent.Suspend(ctx, waitsFor, false))
	check.OK(t, parent.Rest(ctx, waitsFor))
	check.True(t, hasTicket(ctx, child), "the parent rests, and its child has no ticket")
}
