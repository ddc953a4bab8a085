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
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/standard"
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
	policy  standard.Policy
}

func (a *app) flowRunCommand() *cobra.Command {
	var flags flowRunFlags
	command := &cobra.Command{
		Use: "run FILE [PORT=VALUE | PORT=@FILE | PORT=@-]... [-- ARGUMENT...]", Short: "Run a flow and print its outputs",
		Long: "Run a flow and print its outputs.\n\n" +
			`"run" reaches the file's flows, the samples, --tools, and standard actions such as read_file and write_stdout, in this` + "\n" +
			`process. "call" reaches the mesh, which is joined only if the flow needs it. A flow with no name gets the file's name` + "\n" +
			"and the arguments after -- as argv and argc, and its output exit_code is that of the command.",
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
	declarePolicy(command.Flags(), &flags.policy)
	return command
}

func declarePolicy(flags *pflag.FlagSet, policy *standard.Policy) {
	flags.StringArrayVar(&policy.Roots, "root", nil, "a `DIR` whose files the flow may use, in place of the working directory")
	flags.BoolVar(&policy.Unrestricted, "unrestricted", false, "let the flow use files outside its roots")
	flags.BoolVar(&policy.Write, "allow-write", false, "let the flow write, move and remove the files that it may use")
	flags.BoolVar(&policy.Run, "allow-run", false, "let the flow run programs, which none of these limits binds")
	flags.BoolVar(&policy.Net, "allow-net", false, "let the flow make HTTP requests to public addresses")
	flags.BoolVar(&policy.LocalNet, "allow-local-net", false, "let the flow make HTTP requests to any address, also loopback and private ones")
	flags.StringArrayVar(&policy.Env, "allow-env", nil, "let the flow read the environment variable `NAME`")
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
		local, err := a.withStandardActions(registry, flags.policy)
		if err != nil {
			return err
		}
		var code int
		if chosen.Name() == "" {
			flags.outputs.exitCode = &code
		}
		remote := lazyMesh(sync.OnceValues(func() (mesh.Executor, error) { return n.joinForFlow(ctx, flags.client.embedded, registry) }))
		err = withNestedExecutor(ctx, remote, func(ctx context.Context) error {
			ctx, cancel := flags.inputs.bound(ctx)
			defer cancel()
			return a.call(ctx, local, chosen.Schema(), args, flags.inputs, flags.outputs)
		})
		if err == nil && code != 0 {
			return exitError{errQuiet, code}
		}
		return err
	})
}

// withStandardActions returns a copy of registry, which an embedded mesh may serve, with
// the standard actions whose names it has not taken.
func (a *app) withStandardActions(registry *mesh.Registry, policy standard.Policy) (*mesh.Registry, error) {
	local, taken, host := registry.Copy(true), registry.Names(), standard.Host{Policy: policy, In: a.In, Out: a.Out, Err: a.Err}
	return local, local.Register(slices.DeleteFunc(host.Bindings(), func(b mesh.Binding) bool { return slices.Contains(taken, b.Schema().Name) })...)
}

const exitCodePort = "exit_code"

// printed returns schema without the output that is taken as the exit code, unless a flag asks for it.
func (f *outputFlags) printed(schema *mesh.Schema) *mesh.Schema {
	if !f.hidesExitCode() {
		return schema
	}
	schema = schema.Clone()
	schema.Outputs = slices.DeleteFunc(schema.Outputs, func(port mesh.Port) bool { return port.Name == exitCodePort })
	return schema
}

func (f *outputFlags) hidesExitCode() bool {
	return f.exitCode != nil && !f.asJSON && !slices.ContainsFunc(f.targets, func(target string) bool { return strings.HasPrefix(target, exitCodePort+"=") })
}

// takingExitCode returns write, behind the reading of the exit code.
func (f *outputFlags) takingExitCode(write func(string, mesh.Chunk) error) func(string, mesh.Chunk) error {
	return func(port string, chunk mesh.Chunk) error {
		if f.exitCode == nil || port != exitCodePort {
			return write(port, chunk)
		}
		code, err := strconv.ParseUint(string(chunk.Data), 10, 8)
		if err != nil {
			return mesh.Errorf(mesh.InvalidArgument, "%s is %.40s; want one integer from 0 to 255", exitCodePort, chunk.Data)
		}
		*f.exitCode = int(code)
		if f.hidesExitCode() {
			return nil
		}
		return write(port, chunk)
	}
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
