package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/stepjson"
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

type statusJSON struct {
	ID        string           `json:"id"`
	Action    string           `json:"action"`
	State     dispatcher.State `json:"state"`
	Attempt   int              `json:"attempt"`
	Worker    string           `json:"worker,omitempty"`
	Submitted time.Time        `json:"submitted,omitzero"`
	Updated   time.Time        `json:"updated,omitzero"`
	Error     *errorJSON       `json:"error,omitempty"`
	Priority  int              `json:"priority"`
	Tenant    string           `json:"tenant,omitempty"`
	Version   string           `json:"version,omitempty"`
	stepjson.Standing
}

func jsonOfStatus(s dispatcher.Status) statusJSON {
	return statusJSON{s.ID, s.Action, s.State, s.Attempt, s.Worker, s.Submitted.UTC(), s.Updated.UTC(), jsonOfError(s.Err), s.Priority, s.Tenant, s.Version, stepjson.StandingOf(s)}
}

func (a *app) printStatus(status dispatcher.Status) error {
	err := a.printStatuses(status)
	if status.Err != nil {
		fmt.Fprintln(a.Out, printable(status.Err.Error()))
	}
	return err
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
	command := a.idCommand("cancel", "Cancel a durable call", func(ctx context.Context, n *node, id string) error {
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
	command := a.idCommand("status", "Show where a call stands, and what it waits for", func(ctx context.Context, n *node, id string) error {
		var calls []discovery.Call
		status, err := n.dispatcher.Status(ctx, id)
		stored := err == nil
		if stored && status.State == dispatcher.Running || mesh.CodeOf(err) == mesh.NotFound {
			calls, _, err = discovery.Calls(ctx, n.conn, id)
		}
		switch {
		case err != nil:
			return err
		case !stored && len(calls) == 0:
			return mesh.Errorf(mesh.NotFound, "there is no call %s: the id is unknown, a live call has finished, or a durable one has expired", id)
		}
		report := statusReport{statusJSON: jsonOfStatus(status), Live: jsonOfCalls(calls)}
		for _, c := range report.Live {
			if !stored && c.ID == id {
				report.statusJSON = statusJSON{ID: id, Action: c.Action, State: c.State, Worker: c.Worker, Priority: c.Priority, Tenant: c.Tenant, Version: c.Version}
			}
		}
		if status.Attempt > 0 {
			steps, err := n.dispatcher.Steps(ctx, id)
			if err != nil {
				return err
			}
			report.Steps = stepjson.List(steps)
		}
		if report.State == dispatcher.Waiting && !report.Dormant {
			report.Queues = n.queuesAhead(ctx, report.Action, report.Priority)
		}
		if asJSON {
			return a.printJSON(report)
		}
		if stored {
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
}

func (a *app) printSteering(r statusReport) error {
	var rows [][]any
	if r.ID != "" && (r.Priority != steer.Default || r.Tenant != "" || r.Version != "") {
		rows = [][]any{{r.Priority, r.Tenant, r.Version}}
	}
	return cmp.Or(a.printTable("PRIORITY\tTENANT\tVERSION", rows), a.printQueues(r.Queues))
}
