package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/actionmesh/actionmesh/internal/waiting"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

type errorJSON struct {
	Code       string `json:"code"`
	Message    string `json:"message"`
	NotStarted bool   `json:"not_started"`
}

func jsonOfError(err error) *errorJSON {
	if status := mesh.ErrorOf(err); status != nil {
		return &errorJSON{status.Code.String(), status.Message, status.NotStarted}
	}
	return nil
}

type statusJSON = stepjson.Status[errorJSON]

func jsonOfStatus(s dispatcher.Status) statusJSON { return stepjson.StatusOf(s, jsonOfError(s.Err)) }

func (a *app) printStatus(status dispatcher.Status) error {
	var err error
	if status.Live {
		err = a.printLiveStatus(status)
	} else {
		err = a.printStatuses(status)
	}
	if status.Err != nil {
		fmt.Fprintln(a.Out, printable(status.Err.Error()))
	}
	return err
}

func (a *app) printLiveStatus(s dispatcher.Status) error {
	return a.printTable("CALL\tACTION\tSTATE\tCALLER\tWORKER\tFINISHED\tWAITED\tRAN\tPARENT\tTRACE", [][]any{{
		s.ID, s.Action, s.State, cmp.Or(s.Owner, s.Caller), cmp.Or(s.Worker, "-"), s.Updated.Local().Format(time.DateTime),
		brief(s.Waited), brief(s.Ran), cmp.Or(s.Parent, "-"), cmp.Or(s.TraceID, "-"),
	}})
}

func (a *app) printStatuses(statuses ...dispatcher.Status) error {
	var rows [][]any
	for _, s := range statuses {
		rows = append(rows, []any{s.ID, s.Action, s.State, s.Attempt, s.Worker, s.Submitted.Format(time.DateTime)})
	}
	return a.printTable("DURABLE CALL\tACTION\tSTATE\tATTEMPT\tWORKER\tSUBMITTED", rows)
}

func (a *app) cancelCommand() *cobra.Command {
	var asJSON bool
	command := a.idCommand("cancel", "Cancel a live or durable call", func(ctx context.Context, n *node, id string) error {
		status, err := n.dispatcher.Cancel(ctx, id)
		if err != nil {
			return err
		} else if asJSON {
			return a.printJSON(jsonOfStatus(status))
		}
		return a.printStatus(status)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	command := a.idCommand("status", "Show where a call stands and what it waits for, or how it has ended", func(ctx context.Context, n *node, id string) error {
		status, err := n.dispatcher.Find(ctx, id)
		if err != nil {
			return err
		}
		var calls []inspect.Call
		if status.State == dispatcher.Running || status.Live && !status.State.Final() {
			if calls, _, err = inspect.Ask(ctx, connection.Bus(n.conn), wire.CallFilter{ID: id}, nil); err != nil {
				return err
			}
		}
		report := statusReport{statusJSON: jsonOfStatus(status), Live: jsonOfCalls(calls)}
		if status.Attempt > 0 && !status.Live {
			steps, err := n.dispatcher.Steps(ctx, id)
			if err != nil {
				return err
			}
			report.Steps = stepjson.List(steps)
		}
		if report.State == dispatcher.Waiting && !report.Dormant {
			report.Queues = n.queuesAhead(ctx, report.Action, report.Priority)
			report.Reason = n.whyWaiting(ctx, status)
		}
		if asJSON {
			return a.printJSON(report)
		}
		if !status.Live || len(calls) == 0 {
			err = a.printStatus(status)
		}
		return cmp.Or(err, a.printSteps(report), a.printCalls(calls), a.printSteering(report))
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

// A statusReport is all that status knows of a call.
type statusReport struct {
	statusJSON
	Steps  []stepjson.Step   `json:"steps,omitempty"`
	Live   []callJSON        `json:"live,omitempty"`
	Queues []discovery.Queue `json:"queues,omitempty"`
	// Reason says why no worker has taken a call that waits for one.
	Reason string `json:"reason,omitempty"`
}

func (n *node) whyWaiting(ctx context.Context, status dispatcher.Status) string {
	catalog, err := discovery.Get(ctx, n.conn)
	if err != nil {
		return "Its workers are not known: " + err.Error()
	}
	call := waiting.Call{Action: status.Action, Version: status.Version}
	if !status.Live {
		call.JobHome = connection.Bus(n.conn).JobHome
	}
	return waiting.Reason(catalog, call)
}

func (a *app) printSteering(r statusReport) error {
	if r.Reason != "" {
		fmt.Fprintln(a.Out, printable(r.Reason))
	}
	var rows [][]any
	if r.ID != "" && (r.Priority != steer.Default || r.Tenant != "" || r.Version != "") {
		rows = [][]any{{r.Priority, r.Tenant, r.Version}}
	}
	return cmp.Or(a.printTable("PRIORITY\tTENANT\tVERSION", rows), a.printQueues(r.Queues))
}
