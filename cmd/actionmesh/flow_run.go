package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/broker"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// flowRunFlags are those of "flow run".
type flowRunFlags struct {
	client  clientFlags
	inputs  inputFlags
	outputs outputFlags
	name    string
	graph   bool
}

func (a *app) flowRunCommand() *cobra.Command {
	var flags flowRunFlags
	command := &cobra.Command{
		Use: "run FILE [PORT=VALUE | PORT=@FILE | PORT=@-]... [-- ARGUMENT...]", Short: "Run a flow and print its outputs",
		Long: "Run a flow and print its outputs.\n\n" +
			`"run" reaches the file's flows, the samples and --tools, in this process. "call" reaches the mesh, which is joined` + "\n" +
			"only if the flow needs it. A flow with no name gets the file's name and the arguments after -- as argv and argc.",
		Example: "  actionmesh flow run greet.flow name=Ada\n  actionmesh flow run --embedded shout.flow lines=@README.md\n" +
			"  actionmesh flow run shout.flow --graph",
		Args: needsName("a file"),
		RunE: func(command *cobra.Command, args []string) error {
			program, err := compileFlows(args[0])
			if err != nil {
				return err
			}
			chosen, err := program.Flow(flags.name)
			if err != nil {
				return usagef("%s", mesh.ErrorOf(err).Message)
			}
			if flags.graph {
				_, err := fmt.Fprint(a.Out, chosen.Mermaid())
				return err
			}
			return a.runFlow(command.Context(), program, chosen, flowArguments(chosen, args, command.ArgsLenAtDash()), flags)
		},
	}
	flags.client.declare(command.Flags())
	flags.inputs.declare(command.Flags())
	flags.outputs.declare(command.Flags())
	command.Flags().StringVar(&flags.name, "flow", "", "the `NAME` of the flow to run, if the file has several")
	command.Flags().BoolVar(&flags.graph, "graph", false, "print the flow as a Mermaid graph, and do not run it")
	return command
}

// flowArguments returns the PORT=VALUE arguments. For a flow with no name, the
// file and what follows the dashes, which are at dash, become argv and argc.
func flowArguments(chosen *flow.Flow, args []string, dash int) []string {
	if chosen.Name() != "" {
		return args[1:]
	}
	if dash < 1 {
		dash = len(args)
	}
	ports, argv := slices.Clone(args[1:dash]), slices.Concat(args[:1], args[dash:])
	for _, argument := range argv {
		if strings.HasPrefix(argument, "@") {
			argument = "@" + argument // it is not a file
		}
		ports = append(ports, "argv="+argument)
	}
	return append(ports, "argc="+strconv.Itoa(len(argv)))
}

func (a *app) runFlow(ctx context.Context, program *flow.Program, chosen *flow.Flow, args []string, flags flowRunFlags) error {
	return a.withNode(ctx, false, func(n *node) error {
		registry := mesh.NewRegistry(samples.Bindings()...)
		if _, err := n.serveTools(ctx, registry, flags.client.worker); err != nil {
			return err
		}
		if err := errors.Join(registry.Replace(program.Bindings()...), registry.Replace(chosen.Binding())); err != nil {
			return err
		}
		remote := lazyMesh(sync.OnceValues(func() (mesh.Executor, error) { return n.joinForFlow(ctx, flags.client.embedded, registry) }))
		return withNestedExecutor(ctx, remote, func(ctx context.Context) error {
			ctx, cancel := flags.inputs.bound(ctx)
			defer cancel()
			return a.call(ctx, registry, chosen.Schema(), args, flags.inputs, flags.outputs)
		})
	})
}

// withNestedExecutor gives use a context whose calls inherit ex as the executor
// of their own nested calls.
func withNestedExecutor(ctx context.Context, ex mesh.Executor, use func(context.Context) error) (err error) {
	parent, lasting := mesh.NewAction(&mesh.Schema{Name: "flow_command"}, mesh.WithNestedExecutor(ex)), context.WithoutCancel(ctx)
	refused := parent.Run(lasting, func(inner context.Context, _ *mesh.Action) error {
		inner, cancel := context.WithCancel(inner)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		err = use(inner)
		return nil
	})
	failed := parent.Wait(lasting)
	return cmp.Or(refused, failed, err)
}

// joinForFlow connects to the mesh or, if embedded, starts one that serves registry.
func (n *node) joinForFlow(ctx context.Context, embedded bool, registry *mesh.Registry) (_ mesh.Executor, err error) {
	if embedded {
		n.connection = connectionFlags{config: transport.Config{Lease: n.connection.config.Lease}}
		err = n.startBroker(broker.Config{})
	}
	if err == nil {
		err = n.connect(ctx)
	}
	if err != nil || !embedded {
		return n.dispatcher, err
	}
	if n.worker, err = worker.Start(ctx, n.conn, registry, worker.Config{Executor: n.dispatcher}); err != nil {
		return nil, err
	}
	return n.dispatcher, n.startDiscovery(ctx)
}

// A lazyMesh is joined when it is first used.
type lazyMesh func() (mesh.Executor, error)

func (join lazyMesh) Execute(ctx context.Context, a *mesh.Action) error {
	ex, err := join()
	if err != nil {
		return err
	}
	return ex.Execute(ctx, a)
}

func (join lazyMesh) Schema(ctx context.Context, name string) (*mesh.Schema, error) {
	ex, err := join()
	if err != nil {
		return nil, err
	}
	return ex.Schema(ctx, name)
}
