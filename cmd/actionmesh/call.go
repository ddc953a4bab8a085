package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/preflight"
	"github.com/actionmesh/actionmesh/internal/variant"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// headerFlags give the headers of calls.
type headerFlags struct {
	token string
	pairs []string
}

func (f *headerFlags) declare(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.pairs, "header", "H", nil, "a header, as `NAME=VALUE`")
	flags.StringVar(&f.token, "auth-token", "", "the `TOKEN` that says who calls")
	fromEnvironment(flags, "auth-token", "ACTIONMESH_AUTH_TOKEN")
}

func (f *headerFlags) values() (map[string]string, error) {
	headers := map[string]string{}
	if f.token != "" {
		token, err := auth.ParseToken(f.token)
		if err != nil {
			return nil, usagef("--auth-token: %w", err)
		}
		headers[auth.Header] = token.Text()
	}
	for _, pair := range f.pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("-H takes NAME=VALUE, and one has no =")
		}
		headers[strings.ToLower(name)] = value
	}
	return headers, nil
}

// inputFlags are what a command that starts a call takes besides PORT=VALUE.
type inputFlags struct {
	object   string
	headers  headerFlags
	timeout  time.Duration
	steering steeringFlags
	// more are options that come from other flags.
	more []mesh.CallOption
}

func (f *inputFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.object, "input", "", "inputs as one object keyed by port: `JSON`, or @FILE")
	f.headers.declare(flags)
	f.steering.declare(flags)
	flags.DurationVar(&f.timeout, "timeout", 0, "the deadline of the call, such as 30s")
}

func (f *inputFlags) options() ([]mesh.CallOption, error) {
	if f.timeout < 0 {
		return nil, usagef("--timeout cannot be negative")
	}
	options, err := f.steering.options()
	if err != nil {
		return nil, err
	}
	headers, err := f.headers.values()
	for name, value := range headers {
		options = append(options, mesh.WithHeader(name, value))
	}
	return append(options, f.more...), err
}

// bound gives ctx the deadline of --timeout.
func (f *inputFlags) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if f.timeout > 0 {
		return context.WithTimeoutCause(ctx, f.timeout, mesh.Errorf(mesh.DeadlineExceeded, "the --timeout of %v has passed", f.timeout))
	}
	return context.WithCancel(ctx)
}

// outputFlags say where a call's outputs go.
type outputFlags struct {
	targets []string
	asJSON  bool
	// exitCode, if set, gets the value of a flow's output of that name.
	exitCode *int
}

func (f *outputFlags) declare(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.targets, "output", "o", nil, "write a port's bytes unchanged, as `PORT=FILE` or PORT=-")
	flags.BoolVar(&f.asJSON, "json", false, "print one object at the end, keyed by output port")
}

func (a *app) callCommand() *cobra.Command {
	var (
		client  clientFlags
		inputs  inputFlags
		outputs outputFlags
		wait    bool
	)
	command := &cobra.Command{
		Use: "call NAME [PORT=VALUE | PORT=@FILE | PORT=@-]...", Short: "Call an action and print its outputs",
		Example: "  actionmesh call upper text=hello\n  actionmesh call wordcount lines=@README.md --json\n" +
			"  actionmesh call echo input=@film.mp4 -o output=copy.mp4",
		Args: needsName("an action"),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withMesh(command.Context(), client, func(n *node) error {
				ctx, cancel := inputs.bound(command.Context())
				defer cancel()
				schema, err := n.dispatcher.Schema(preflight.For(ctx, preflight.Call{WaitsForWorker: wait}), args[0])
				if err != nil {
					return n.withNearestNames(ctx, args[0], err)
				}
				schema = n.fittingSchema(ctx, schema, args[1:], inputs)
				if wait {
					inputs.more = append(inputs.more, mesh.WaitForWorker())
				}
				return a.call(ctx, n.dispatcher, schema, args[1:], inputs, outputs)
			})
		},
	}
	client.declare(command.Flags())
	inputs.declare(command.Flags())
	outputs.declare(command.Flags())
	command.Flags().BoolVar(&wait, "wait", false, "wait for a worker if none serves the action")
	return command
}

// fittingSchema returns the schema that some worker has given or, if that lacks the
// version or an input that the command line names, that of a variant which has them.
func (n *node) fittingSchema(ctx context.Context, given *mesh.Schema, args []string, in inputFlags) *mesh.Schema {
	names := portio.InputNames(args, in.object)
	fits := func(schema *mesh.Schema) error { return schema.Accepts(names, nil) }
	version := in.steering.Version
	if fits(given) == nil && cmp.Or(version, given.Version) == given.Version {
		return given
	}
	others, _ := discovery.Schemas(ctx, n.conn, given.Name)
	if chosen, _, err := variant.Choose(append(others, given), version, fits); err == nil {
		return chosen
	}
	return given // reading the inputs says what is wrong
}

func needsName(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs %s", command.Name(), what)
		}
		return nil
	}
}

// withNearestNames adds to a NOT_FOUND what the user may have meant.
func (n *node) withNearestNames(ctx context.Context, name string, err error) error {
	if mesh.CodeOf(err) != mesh.NotFound {
		return err
	}
	catalog, failed := discovery.Get(ctx, n.conn)
	if failed != nil {
		return err
	}
	if len(catalog.Workers) == 0 {
		return fmt.Errorf("%w: the mesh has no workers; start one with `actionmesh worker --samples`", err)
	}
	_, missing := catalog.Document().Only(name)
	return cmp.Or(missing, err)
}

// call runs an action with the command line's inputs and outputs.
func (a *app) call(ctx context.Context, ex mesh.Executor, schema *mesh.Schema, args []string, in inputFlags, out outputFlags) error {
	options, err := in.options()
	if err != nil {
		return err
	}
	inputs, err := portio.ReadInputs(schema, args, in.object, a.Terminal)
	if err != nil {
		return usageError{err}
	}
	defer inputs.Close()
	outputs, err := portio.PlanOutputs(out.printed(schema), out.targets, out.asJSON, inputs, a.Terminal)
	if err != nil {
		return usageError{err}
	}
	stderr := inputs.Stderr()
	action := mesh.NewAction(schema, append(options, mesh.WithLog(a.logTo(stderr)),
		mesh.WithProgress(func(p mesh.Progress) { printProgress(stderr, p) }))...)
	inputs.Feed(ctx, action)
	if err = action.Call(ctx, ex); err == nil {
		err = invoke.Read(action, invoke.Sink{Value: out.takingExitCode(outputs.Write)})
	}
	return outputs.Finish(err)
}

func printProgress(w io.Writer, p mesh.Progress) {
	amount := fmt.Sprintf("%g", p.Done)
	if p.Total > 0 {
		amount = fmt.Sprintf("%.0f%%", 100*p.Done/p.Total)
	}
	fmt.Fprintln(w, strings.TrimSpace(oneLine(p.Action+": "+amount+" "+p.Message)))
}
