package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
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
}

func jsonOfStatus(s dispatcher.Status) statusJSON {
	return statusJSON{s.ID, s.Action, s.State, s.Attempt, s.Worker, s.Submitted.UTC(), s.Updated.UTC(), jsonOfError(s.Err)}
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
		case asJSON:
			return a.printStatusJSON(status, id, calls)
		case stored:
			err = a.printStatus(status)
		}
		return cmp.Or(err, a.printCalls(calls))
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) printStatusJSON(status dispatcher.Status, id string, calls []discovery.Call) error {
	out := struct {
		statusJSON
		Live []callJSON `json:"live,omitempty"`
	}{jsonOfStatus(status), jsonOfCalls(calls)}
	for _, call := range out.Live {
		if out.ID == "" && call.ID == id {
			out.statusJSON = statusJSON{ID: id, Action: call.Action, State: call.State, Worker: call.Worker}
		}
	}
	return a.printJSON(out)
}
