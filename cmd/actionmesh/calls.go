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
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wire"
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
	Owner    string                   `json:"owner,omitempty"`
	// Trouble says why the call may not get on.
	Trouble string `json:"trouble,omitempty"`
}

func stateOf(call inspect.Call) dispatcher.State {
	if call.Worker == "" {
		return dispatcher.Waiting
	}
	return dispatcher.Running
}

func troubleOf(call inspect.Call) string {
	switch {
	case call.Unserved:
		return "no worker"
	case call.WorkerSilent:
		return "its worker does not answer"
	}
	return ""
}

func jsonOfCalls(calls []inspect.Call) []callJSON {
	list := []callJSON{}
	for _, c := range calls {
		var ports []discovery.PortActivity
		for _, port := range c.Ports {
			ports = append(ports, discovery.PortActivity(port))
		}
		list = append(list, callJSON{
			c.ID, c.Action, stateOf(c), c.Parent, c.Caller, c.Worker, c.Durable, c.Waited.Seconds(), c.Ran.Seconds(), ports,
			steer.Share{Priority: c.Priority}.Level(), c.Tenant, c.Version, c.Owner, troubleOf(c),
		})
	}
	return list
}

func (a *app) printCalls(calls []inspect.Call) error {
	var rows, ports [][]any
	for _, c := range calls {
		state := string(stateOf(c))
		if trouble := troubleOf(c); trouble != "" {
			state += " (" + trouble + ")"
		}
		rows = append(rows, []any{c.ID, c.Action, state, cmp.Or(c.Owner, c.Caller), c.Worker, c.Waited.Round(time.Millisecond), c.Ran.Round(time.Millisecond), c.Parent})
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

// callsFlags select and format calls.
type callsFlags struct {
	dispatcher.ListFilter
	caller, since  string
	follow, asJSON bool
}

func (a *app) callsCommand() *cobra.Command {
	var f callsFlags
	command := &cobra.Command{
		Use: "calls", Short: "List the calls that wait or run, or search those that have finished", Args: cobra.NoArgs,
		Example: "  actionmesh calls\n  actionmesh calls --since 10m --state failed\n  actionmesh calls --follow --caller alice",
		RunE: func(command *cobra.Command, _ []string) error {
			if f.Limit < 0 {
				return usagef("--limit cannot be negative")
			}
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error {
				if f.since != "" || f.follow {
					return n.searchHistory(command.Context(), f)
				}
				return n.listCalls(command.Context(), f)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&f.State), "state", "", "only this `STATE`: waiting, running, succeeded, failed, cancelled or exhausted")
	flags.StringVar(&f.Action, "action", "", "only the calls of the action with this `NAME`")
	flags.StringVar(&f.caller, "caller", "", "only the calls of the peer, or the gateway's client, with this `NAME`")
	flags.StringVar(&f.since, "since", "", "list the calls that have finished within a duration, such as 10m, or since a `TIME`")
	flags.BoolVarP(&f.follow, "follow", "f", false, "list calls as they finish, until interrupted")
	flags.StringVar(&f.Parent, "parent", "", "only the children of the call with this `ID`")
	flags.BoolVar(&f.NeedsSignal, "needs-signal", false, "only the durable calls that wait for a signal")
	flags.StringVar(&f.After, "after", "", "the next page, from the `PLACE` that the last one gave")
	flags.IntVar(&f.Limit, "limit", 100, "the most calls of each kind to list")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return command
}

// listDurable finds a caller's calls by trying each kind of credential, since the store knows owners.
func (n *node) listDurable(ctx context.Context, f callsFlags) (stored []dispatcher.Status, err error) {
	for _, kind := range []string{"", "key:", "jwt:", "token:"} {
		f.Owner = kind + f.caller
		if stored, err = n.dispatcher.List(ctx, f.ListFilter); err != nil || len(stored) > 0 || f.caller == "" {
			break
		}
	}
	return stored, err
}

func (n *node) listUnfinished(ctx context.Context, f callsFlags) ([]inspect.Call, error) {
	if f.State.Final() || f.NeedsSignal || f.After != "" {
		return nil, nil
	}
	filter := wire.CallFilter{ID: f.Parent, State: string(f.State), Caller: f.caller, Live: true}
	if f.Action != "" {
		filter.Actions = []string{f.Action}
	}
	live, omitted, err := inspect.Ask(ctx, connection.Bus(n.conn), filter, nil)
	live = slices.DeleteFunc(live, func(c inspect.Call) bool { return c.ID == f.Parent })
	if shown := min(len(live), cmp.Or(f.Limit, 100)); omitted > 0 || shown < len(live) {
		fmt.Fprintln(n.Err, "note: there are more live calls than are listed")
		live = live[:shown]
	}
	return live, err
}

func (n *node) listCalls(ctx context.Context, f callsFlags) error {
	stored, err := n.listDurable(ctx, f)
	if err != nil {
		return err
	}
	live, err := n.listUnfinished(ctx, f)
	if err != nil {
		return err
	}
	finished, err := n.listFinished(ctx, f)
	if err != nil {
		return err
	}
	next := f.Next(stored)
	if !f.asJSON {
		if next != "" {
			fmt.Fprintln(n.Err, "note: for the next page of durable calls, add --after", next)
		}
		return cmp.Or(n.printCalls(live), n.printStatuses(stored...), n.printFinished(finishedHeading, finished))
	}
	durable := []statusJSON{}
	for _, status := range stored {
		durable = append(durable, jsonOfStatus(status))
	}
	page := map[string]any{"live": jsonOfCalls(live), "durable": durable}
	if next != "" {
		page["next"] = next
	}
	if len(finished) > 0 {
		page["finished"] = history.JSON(finished)
	}
	return n.printJSON(page)
}
