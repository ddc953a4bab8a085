package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/timetext"
	"github.com/actionmesh/actionmesh/mesh"
)

// schemaPatience is how long submit waits for a worker to describe the action.
const schemaPatience = 2 * time.Second

// triesFlags say how often a durable call is tried.
type triesFlags struct {
	attempts, retries int
	backoff           time.Duration
}

func (f *triesFlags) declare(flags *pflag.FlagSet) {
	flags.IntVar(&f.attempts, "attempts", 3, "how many workers may be lost under an idempotent call")
	flags.IntVar(&f.retries, "retries", 0, "how often to run the call again after an error that may pass")
	flags.DurationVar(&f.backoff, "backoff", limit.Backoff, "the wait before the first retry, which then doubles")
}

func (a *app) submitCommand() *cobra.Command {
	var (
		in             inputFlags
		tries          triesFlags
		key, after, at string
	)
	command := &cobra.Command{
		Use: "submit NAME [PORT=VALUE | PORT=@FILE | PORT=@-]...", Short: "Store a durable call, and print its id",
		Example: "  id=$(actionmesh submit sha256 data=@film.mp4 --key film-1)\n  actionmesh attach $id", Args: needsName("an action"),
		RunE: func(command *cobra.Command, args []string) error {
			start, err := timetext.Start(after, at, time.Local)
			if err != nil {
				return usageError{err}
			}
			opts := dispatcher.SubmitOptions{Key: key, NotBefore: start, Attempts: tries.attempts, Retries: tries.retries, Backoff: tries.backoff}
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return n.submit(command.Context(), args, in, opts) })
		},
	}
	flags := command.Flags()
	in.declare(flags)
	tries.declare(flags)
	flags.StringVar(&key, "key", "", "an idempotency `KEY`: the same one gives the same call")
	flags.StringVar(&after, "after", "", "start no sooner than after this `DURATION`, such as 90s or 30d")
	flags.StringVar(&at, "at", "", "start no sooner than at this `TIME`, such as \"2027-03-31 14:00\"")
	return command
}

func (n *node) submit(ctx context.Context, args []string, in inputFlags, opts dispatcher.SubmitOptions) error {
	if in.timeout > 0 {
		opts.Deadline = time.Now().Add(in.timeout + max(time.Until(opts.NotBefore), 0))
	}
	var id string
	err := n.store(ctx, args, in, func(action *mesh.Action) (err error) {
		id, err = n.dispatcher.Submit(ctx, action, opts)
		return err
	})
	if err == nil {
		_, err = fmt.Fprintln(n.Out, id)
	}
	return err
}

// store gives keep the call that args describe, whether or not a worker serves it.
func (n *node) store(ctx context.Context, args []string, in inputFlags, keep func(*mesh.Action) error) error {
	options, err := in.options()
	if err != nil {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, schemaPatience)
	defer cancel()
	schema, unknown := n.dispatcher.Schema(asking, args[0])
	if unknown == nil {
		schema = n.fittingSchema(ctx, schema, args[1:], in)
	}
	inputs, err := portio.ReadUntyped(args[0], schema, args[1:], in.object, n.Terminal)
	if err != nil {
		return usageError{err}
	}
	action := mesh.NewAction(inputs.Schema(), options...)
	inputs.Feed(ctx, action)
	err = keep(action)
	inputs.Close()
	if err == nil && mesh.CodeOf(unknown) == mesh.NotFound {
		fmt.Fprintf(n.Err, "note: no worker serves %q just now; the call waits for one\n", args[0])
	}
	return err
}

// idCommand returns a command that does something to one call.
func (a *app) idCommand(use, short string, run func(ctx context.Context, n *node, id string) error) *cobra.Command {
	return &cobra.Command{
		Use: use + " ID", Short: short, Args: cobra.MatchAll(needsName("the id of a call"), cobra.ExactArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return run(command.Context(), n, args[0]) })
		},
	}
}

func (a *app) resubmitCommand() *cobra.Command {
	return a.idCommand("resubmit", "Store a failed durable call again, and print the new id", func(ctx context.Context, n *node, id string) error {
		id, err := n.dispatcher.Resubmit(ctx, id)
		if err == nil {
			_, err = fmt.Fprintln(a.Out, id)
		}
		return err
	})
}
