package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
)

// schemaPatience is how long submit waits for a worker to describe the action.
const schemaPatience = 2 * time.Second

func (a *app) submitCommand() *cobra.Command {
	var (
		in   inputFlags
		opts dispatcher.SubmitOptions
	)
	command := &cobra.Command{
		Use: "submit NAME [PORT=VALUE | PORT=@FILE | PORT=@-]...", Short: "Store a durable call, and print its id",
		Example: "  id=$(actionmesh submit sha256 data=@film.mp4 --key film-1)\n  actionmesh attach $id", Args: needsName("an action"),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return n.submit(command.Context(), args, in, opts) })
		},
	}
	in.declare(command.Flags())
	command.Flags().StringVar(&opts.Key, "key", "", "an idempotency `KEY`: the same one gives the same call")
	command.Flags().IntVar(&opts.Attempts, "attempts", 3, "how many workers may be lost under an idempotent call")
	return command
}

func (n *node) submit(ctx context.Context, args []string, in inputFlags, opts dispatcher.SubmitOptions) error {
	options, err := in.options()
	if err != nil {
		return err
	}
	if in.timeout > 0 {
		opts.Deadline = time.Now().Add(in.timeout)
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
	id, err := n.dispatcher.Submit(ctx, action, opts)
	if inputs.Close(); err != nil {
		return err
	}
	if mesh.CodeOf(unknown) == mesh.NotFound {
		fmt.Fprintf(n.Err, "note: no worker serves %q just now; the call waits for one\n", args[0])
	}
	_, err = fmt.Fprintln(n.Out, id)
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
