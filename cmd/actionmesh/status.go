package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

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
	Submitted time.Time        `json:"submitted"`
	Updated   time.Time        `json:"updated"`
	Error     *errorJSON       `json:"error,omitempty"`
}

func jsonOfStatus(s dispatcher.Status) statusJSON {
	return statusJSON{s.ID, s.Action, s.State, s.Attempt, s.Worker, s.Submitted.UTC(), s.Updated.UTC(), jsonOfError(s.Err)}
}

// statusPrinter returns a command that prints the status that ask returns.
func (a *app) statusPrinter(use, short string, ask func(*dispatcher.Dispatcher, context.Context, string) (dispatcher.Status, error)) *cobra.Command {
	var asJSON bool
	command := a.idCommand(use, short, func(ctx context.Context, n *node, id string) error {
		status, err := ask(n.dispatcher, ctx, id)
		if err != nil {
			return err
		} else if asJSON {
			return a.printJSON(jsonOfStatus(status))
		}
		err = a.printStatuses(status)
		if status.Err != nil {
			fmt.Fprintln(a.Out, printable(status.Err.Error()))
		}
		return err
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a *app) statusCommand() *cobra.Command {
	return a.statusPrinter("status", "Show where a durable call stands", (*dispatcher.Dispatcher).Status)
}

func (a *app) cancelCommand() *cobra.Command {
	return a.statusPrinter("cancel", "Cancel a durable call", (*dispatcher.Dispatcher).Cancel)
}

func (a *app) printStatuses(statuses ...dispatcher.Status) error {
	var rows [][]any
	for _, s := range statuses {
		rows = append(rows, []any{s.ID, s.Action, s.State, s.Attempt, s.Worker, s.Submitted.Format(time.DateTime)})
	}
	return a.printTable("ID\tACTION\tSTATE\tATTEMPT\tWORKER\tSUBMITTED", rows)
}

func (a *app) callsCommand() *cobra.Command {
	var (
		filter dispatcher.ListFilter
		asJSON bool
	)
	command := &cobra.Command{
		Use: "calls", Short: "List recent durable calls", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error {
				statuses, err := n.dispatcher.List(command.Context(), filter)
				if err != nil {
					return err
				} else if !asJSON {
					return a.printStatuses(statuses...)
				}
				list := []statusJSON{}
				for _, status := range statuses {
					list = append(list, jsonOfStatus(status))
				}
				return a.printJSON(list)
			})
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&filter.State), "state", "", "only this `STATE`: waiting, running, succeeded, failed, cancelled or exhausted")
	flags.StringVar(&filter.Action, "action", "", "only this action's, by `NAME`")
	flags.IntVar(&filter.Limit, "limit", 100, "the most calls to list")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
