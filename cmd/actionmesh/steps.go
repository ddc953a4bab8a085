package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/spf13/cobra"
)

func (a *app) signalCommand() *cobra.Command {
	return &cobra.Command{
		Use: "signal ID NAME [JSON]", Short: "Answer a wait of a durable call", Example: "  actionmesh signal $id approve true",
		Args: cobra.MatchAll(needsName("the id of a call"), cobra.RangeArgs(2, 3)),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, value := command.Context(), "null"
			if len(args) == 3 {
				value = args[2]
			}
			return a.withMesh(ctx, clientFlags{}, func(n *node) error { return n.signal(ctx, args[0], args[1], value) })
		},
	}
}

func (n *node) signal(ctx context.Context, id, name, text string) error {
	status, err := n.dispatcher.Status(ctx, id)
	if err != nil {
		return err
	}
	value, err := stepjson.Answer(status.Waits(), name, text)
	if err == nil {
		err = n.dispatcher.Signal(ctx, id, name, value)
	}
	isNamed := func(wait dispatcher.Step) bool { return wait.Name == name }
	if err == nil && len(status.Waits()) > 0 && !slices.ContainsFunc(status.Waits(), isNamed) {
		fmt.Fprintf(n.Err, "note: the signal is kept, and the call waits for %q just now\n", status.Waits()[0].Name)
	}
	return err
}

// standing says why a call that has not finished does not run, or "".
func standing(id string, s statusJSON) string {
	switch until := s.Until.Local().Format(time.DateTime); {
	case len(s.Waits) > 0:
		return fmt.Sprintf("It waits for a signal: actionmesh signal %s %q JSON", id, s.Waits[0].Name)
	case s.Setback != nil && s.Dormant:
		return fmt.Sprintf("It runs again at %s. The last attempt ended with %s: %s", until, s.Setback.Code, s.Setback.Message)
	case s.Setback != nil:
		return fmt.Sprintf("The last attempt ended with %s: %s", s.Setback.Code, s.Setback.Message)
	case s.Dormant && !s.Until.IsZero():
		return "It holds no worker, and wakes at " + until + " at the latest."
	case s.Dormant:
		return "It holds no worker while it waits for a child."
	}
	return ""
}

func (a *app) printSteps(report statusReport) error {
	if report.Parent != "" {
		fmt.Fprintf(a.Out, "It is a step of call %s.\n", printable(report.Parent))
	}
	if text := standing(report.ID, report.statusJSON); text != "" {
		fmt.Fprintln(a.Out, printable(text))
	}
	var rows [][]any
	for _, step := range report.Steps {
		state, detail := "finished", step.Prompt
		switch {
		case step.Error != nil:
			state, detail = "failed", step.Error.Code+": "+step.Error.Message
		case step.Ended.IsZero() && report.State.Final():
			state = "left"
		case step.Ended.IsZero():
			state = "begun"
		}
		rows = append(rows, []any{step.Name, step.Kind, state, step.Began.Local().Format(time.DateTime), step.Child, detail})
	}
	return a.printTable("STEP\tKIND\tSTATE\tBEGAN\tCHILD\tDETAIL", rows)
}
