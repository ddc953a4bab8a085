package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
)

type callJSON struct {
	ID       string                   `json:"id"`
	Action   string                   `json:"action"`
	State    dispatcher.State         `json:"state"`
	Parent   string                   `json:"parent,omitempty"`
	Caller   string                   `json:"caller,omitempty"`
	Worker   string                   `json:"worker,omitempty"`
	Durable  bool                     `json:"durable"`
	Waited   float64                  `json:"waited_seconds"`
	Ran      float64                  `json:"ran_seconds"`
	Ports    []discovery.PortActivity `json:"ports,omitempty"`
	Priority int                      `json:"priority"`
	Tenant   string                   `json:"tenant,omitempty"`
	Version  string                   `json:"version,omitempty"`
}

func stateOf(call discovery.Call) dispatcher.State {
	if call.Worker == "" {
		return dispatcher.Waiting
	}
	return dispatcher.Running
}

func jsonOfCalls(calls []discovery.Call) []callJSON {
	list := []callJSON{}
	for _, c := range calls {
		list = append(list, callJSON{
			c.ID, c.Action, stateOf(c), c.Parent, c.Caller, c.Worker, c.Durable, c.Waited.Seconds(), c.Ran.Seconds(), c.Ports,
			c.Priority, c.Tenant, c.Version,
		})
	}
	return list
}

func (a *app) printCalls(calls []discovery.Call) error {
	var rows, ports [][]any
	for _, c := range calls {
		rows = append(rows, []any{c.ID, c.Action, stateOf(c), c.Caller, c.Worker, c.Waited.Round(time.Millisecond), c.Ran.Round(time.Millisecond), c.Parent})
		for _, port := range c.Ports {
			kind, state := "input", "open"
			if port.Output {
				kind = "output"
			}
			if port.Ended {
				state = "ended"
			} else if port.WaitsFor != "" {
				state = "waits for the " + port.WaitsFor
			}
			ports = append(ports, []any{port.Name, kind, port.Values, port.Bytes, state})
		}
	}
	return cmp.Or(a.printTable("CALL\tACTION\tSTATE\tCALLER\tWORKER\tWAITED\tRAN\tPARENT", rows), a.printTable("PORT\tKIND\tVALUES\tBYTES\tSTATE", ports))
}

func (a *app) callsCommand() *cobra.Command {
	var (
		filter dispatcher.ListFilter
		asJSON bool
	)
	command := &cobra.Command{
		Use: "calls", Short: "List the live calls that wait or run, and recent durable calls", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return n.listCalls(command.Context(), filter, asJSON) })
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only this `STATE`: waiting, running, succeeded, failed, cancelled or exhausted")
	flags.StringVar(&filter.Action, "action", "", "only the calls of the action with this `NAME`")
	flags.StringVar(&filter.Parent, "parent", "", "only the durable children of the call with this `ID`")
	flags.BoolVar(&filter.NeedsSignal, "needs-signal", false, "only the durable calls that wait for a signal")
	flags.StringVar(&filter.After, "after", "", "the next page of durable calls, from the `PLACE` that the last one gave")
	flags.IntVar(&filter.Limit, "limit", 100, "the most calls of each kind to list")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (n *node) listCalls(ctx context.Context, filter dispatcher.ListFilter, asJSON bool) error {
	stored, err := n.dispatcher.List(ctx, filter)
	var live []discovery.Call
	var omitted int
	onlyDurable := filter.State.Final() || filter.Parent != "" || filter.NeedsSignal || filter.After != ""
	if err == nil && !onlyDurable {
		live, omitted, err = discovery.Calls(ctx, n.conn, "")
	}
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(c discovery.Call) bool {
		return c.Durable || cmp.Or(filter.State, stateOf(c)) != stateOf(c) || cmp.Or(filter.Action, c.Action) != c.Action
	})
	if shown := min(len(live), cmp.Or(filter.Limit, 100)); omitted > 0 || shown < len(live) {
		fmt.Fprintln(n.Err, "note: there are more live calls than are listed")
		live = live[:shown]
	}
	next := filter.Next(stored)
	if !asJSON {
		if next != "" {
			fmt.Fprintln(n.Err, "note: for the next page of durable calls, add --after", next)
		}
		return cmp.Or(n.printCalls(live), n.printStatuses(stored...))
	}
	durable := []statusJSON{}
	for _, status := range stored {
		durable = append(durable, jsonOfStatus(status))
	}
	page := map[string]any{"live": jsonOfCalls(live), "durable": durable}
	if next != "" {
		page["next"] = next
	}
	return n.printJSON(page)
}
