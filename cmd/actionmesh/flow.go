package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/standard"
	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/mesh"
)

func (a *app) flowCommand() *cobra.Command {
	return commandGroup("flow", "Check and run compositions of actions", a.flowCheckCommand(), a.flowRunCommand())
}

// compileFlows returns mistakes in the source as they are to be printed.
func compileFlows(path string) (*flow.Program, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError{err}
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), flow.MaxSource+1))
	if err != nil {
		return nil, usageError{err}
	}
	program, err := flow.Compile(path, source)
	return program, withExcerpts(err)
}

// withExcerpts puts the source line under each diagnostic of err.
func withExcerpts(err error) error {
	mistakes, ok := errors.AsType[*flow.CompileError](err)
	if !ok {
		return err
	}
	var lines []string
	for _, d := range mistakes.Diagnostics {
		lines = append(lines, d.String(), "    "+strings.ReplaceAll(d.Excerpt, "\n", "\n    "))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (a *app) flowCheckCommand() *cobra.Command {
	var client clientFlags
	command := &cobra.Command{
		Use: "check FILE...", Short: "Report the mistakes in flow files",
		Long: "Report the mistakes in flow files.\n\n" +
			"With --server, NATS_URL or --embedded, a file that compiles then has the names of its actions and ports checked\n" +
			"against the mesh.",
		Example: "  actionmesh flow check tally.flow\n  actionmesh flow check --embedded --tools tools tools/*.flow",
		Args:    needsName("a file"),
		RunE: func(command *cobra.Command, paths []string) error {
			programs, failures := make([]*flow.Program, len(paths)), make([]error, len(paths))
			for i, path := range paths {
				programs[i], failures[i] = compileFlows(path)
			}
			if client.embedded || command.Flags().Changed("server") || os.Getenv("NATS_URL") != "" {
				failures = append(failures, a.checkAgainstMesh(command.Context(), client, programs))
			}
			if err := errors.Join(failures...); err != nil {
				return err
			}
			for _, path := range paths {
				fmt.Fprintln(a.Out, oneLine(path)+": ok")
			}
			return nil
		},
	}
	client.declare(command.Flags())
	return command
}

// checkAgainstMesh skips nil programs. The programs may use one another's flows.
func (a *app) checkAgainstMesh(ctx context.Context, client clientFlags, programs []*flow.Program) error {
	return a.withMesh(ctx, client, func(n *node) error {
		catalog, err := discovery.Get(ctx, n.conn)
		if err != nil {
			return err
		}
		programs = slices.DeleteFunc(programs, func(p *flow.Program) bool { return p == nil })
		known := new(mesh.Document)
		for _, program := range programs {
			for _, binding := range program.Bindings() {
				known.Actions = append(known.Actions, mesh.Description{Schema: binding.Schema()})
			}
		}
		known.Actions = append(known.Actions, catalog.Document().Actions...)
		var failures []error
		for _, program := range programs {
			failures = append(failures, withExcerpts(program.Check(usableBy(program, known))))
		}
		return errors.Join(failures...)
	})
}

// usableBy adds the standard actions for a file that is meant for "flow run", as one is that has a flow with no name.
func usableBy(program *flow.Program, known *mesh.Document) *mesh.Document {
	if entry, err := program.Flow(""); err != nil || entry.Name() != "" {
		return known
	}
	usable := &mesh.Document{Actions: slices.Clone(known.Actions)}
	for _, binding := range new(standard.Host).Bindings() {
		usable.Actions = append(usable.Actions, mesh.Description{Schema: binding.Schema()})
	}
	return usable
}
