package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/cron"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/spf13/cobra"
)

func (a *app) scheduleCommand() *cobra.Command {
	return commandGroup("schedule", "Submit a durable call at each tick of a cron expression",
		a.scheduleAddCommand(), a.scheduleListCommand(),
		a.scheduleEditCommand("pause", "Stop the ticks of a schedule", (*dispatcher.Dispatcher).PauseSchedule),
		a.scheduleEditCommand("resume", "Let a paused schedule tick again, from now on", (*dispatcher.Dispatcher).ResumeSchedule),
		a.scheduleEditCommand("remove", "Delete a schedule, and leave its calls", (*dispatcher.Dispatcher).RemoveSchedule),
	)
}

func (a *app) scheduleAddCommand() *cobra.Command {
	var (
		in      inputFlags
		tries   triesFlags
		opts    dispatcher.ScheduleOptions
		overlap string
	)
	command := &cobra.Command{
		Use: "add NAME CRON ACTION [PORT=VALUE | PORT=@FILE]...", Short: "Store a schedule",
		Example: `  actionmesh schedule add nightly "30 2 * * *" upper text=hello --tz Europe/Paris`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) < 3 {
				return usagef("schedule add needs a name, a cron expression in quotes, and an action")
			}
			if overlap != "allow" && overlap != "skip" {
				return usagef("--overlap is %q; want allow or skip", overlap)
			}
			if _, err := cron.Parse(args[1], opts.Zone); err != nil {
				return usageError{err}
			}
			opts.Cron, opts.SkipOverlap, opts.Timeout = args[1], overlap == "skip", in.timeout
			opts.Attempts, opts.Retries, opts.Backoff = tries.attempts, tries.retries, tries.backoff
			ctx := command.Context()
			return a.withMesh(ctx, clientFlags{}, func(n *node) error {
				add := func(action *mesh.Action) error { return n.dispatcher.AddSchedule(ctx, args[0], action, opts) }
				if err := n.store(ctx, args[2:], in, add); err != nil {
					return err
				}
				return n.printSchedules(ctx, args[0], false)
			})
		},
	}
	flags := command.Flags()
	in.declare(flags)
	tries.declare(flags)
	flags.StringVar(&opts.Zone, "tz", "UTC", "the time `ZONE` of the expression, such as Europe/Paris")
	flags.StringVar(&overlap, "overlap", "allow", "what a tick does while the last call is unfinished: allow or skip")
	flags.DurationVar(&opts.CatchUp, "catch-up", limit.CatchUp, "how late a tick may still be made after an outage")
	return command
}

func (a *app) scheduleEditCommand(use, short string, edit func(*dispatcher.Dispatcher, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: use + " NAME", Short: short, Args: cobra.MatchAll(needsName("a schedule"), cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			return a.withMesh(ctx, clientFlags{}, func(n *node) error { return edit(n.dispatcher, ctx, args[0]) })
		},
	}
}

func (a *app) scheduleListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "Show the schedules", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			return a.withMesh(ctx, clientFlags{}, func(n *node) error { return n.printSchedules(ctx, "", asJSON) })
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

type scheduleJSON struct {
	Name        string    `json:"name"`
	Cron        string    `json:"cron"`
	Zone        string    `json:"zone"`
	Action      string    `json:"action"`
	Paused      bool      `json:"paused"`
	SkipOverlap bool      `json:"skip_overlap"`
	Next        time.Time `json:"next,omitzero"`
	Last        time.Time `json:"last,omitzero"`
	LastCall    string    `json:"last_call,omitempty"`
	Made        int       `json:"made"`
	Missed      int       `json:"missed"`
	Skipped     int       `json:"skipped"`
}

// printSchedules shows the one with the name, or all if that is empty.
func (n *node) printSchedules(ctx context.Context, name string, asJSON bool) error {
	schedules, err := n.dispatcher.Schedules(ctx)
	if err != nil {
		return err
	}
	list, rows := []scheduleJSON{}, [][]any{}
	for _, s := range schedules {
		if name != "" && s.Name != name {
			continue
		}
		zone, next := cmp.Or(s.Zone, "UTC"), "paused"
		if location, err := time.LoadLocation(zone); err == nil && !s.Paused {
			next = s.Next.In(location).Format(time.DateTime)
		}
		list = append(list, scheduleJSON{s.Name, s.Cron, zone, s.Action, s.Paused, s.SkipOverlap, s.Next.UTC(), s.Last.UTC(), s.LastCall, s.Made, s.Missed, s.Skipped})
		rows = append(rows, []any{s.Name, s.Cron, zone, s.Action, next, s.Made, s.Missed, s.Skipped, s.LastCall})
	}
	if asJSON {
		return n.printJSON(list)
	}
	if len(rows) == 0 {
		fmt.Fprintln(n.Err, "note: there are no schedules")
	}
	return n.printTable("SCHEDULE\tCRON\tZONE\tACTION\tNEXT\tMADE\tMISSED\tSKIPPED\tLAST CALL", rows)
}
