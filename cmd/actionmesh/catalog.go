package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/mesh"
)

// catalogCommand returns a command that shows a part of the catalogue.
func (a *app) catalogCommand(command *cobra.Command, show func(c *discovery.Catalog, args []string, asJSON bool) error) *cobra.Command {
	var client clientFlags
	client.declare(command.Flags())
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		return a.withMesh(command.Context(), client, func(n *node) error {
			catalog, err := discovery.Get(command.Context(), n.conn)
			if err != nil {
				return err
			}
			if len(catalog.Workers) == 0 {
				fmt.Fprintln(a.Err, "The mesh has no workers. Start one with `actionmesh worker --samples`.")
			}
			return show(catalog, args, *asJSON)
		})
	}
	return command
}

func (a *app) listCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the actions of the mesh", Args: cobra.NoArgs}
	return a.catalogCommand(command, func(catalog *discovery.Catalog, _ []string, asJSON bool) error {
		var rows [][]any
		for _, action := range catalog.Actions {
			a.warnOfConflict(action)
			summary, _, _ := strings.Cut(action.Schema.Description, "\n")
			rows = append(rows, []any{action.Schema.Name, action.Workers, action.Running, summary})
		}
		if asJSON {
			document, _ := catalog.Document().Select(mesh.Filter{}) // fails only for patterns
			return a.printJSON(document)
		}
		return a.printTable("ACTION\tWORKERS\tRUNNING\tDESCRIPTION", rows)
	})
}

func (a *app) warnOfConflict(action discovery.Action) {
	var sides []string
	for _, variant := range action.Conflicts {
		sides = append(sides, strings.Join(variant.Workers, ", "))
	}
	if sides != nil {
		fmt.Fprintf(a.Err, "warning: schema conflict: workers disagree on %q: %s; they have one version, and differ in %s\n",
			action.Schema.Name, strings.Join(sides, " against "), strings.Join(action.Differences, ", and in "))
	}
}

func (a *app) workersCommand() *cobra.Command {
	command := &cobra.Command{Use: "workers", Short: "List the workers and their load", Args: cobra.NoArgs}
	return a.catalogCommand(command, func(catalog *discovery.Catalog, _ []string, asJSON bool) error {
		if asJSON {
			return a.printJSON(catalog.Workers)
		}
		const namesShown = 8
		var rows [][]any
		for _, w := range catalog.Workers {
			names := strings.Join(w.Actions[:min(len(w.Actions), namesShown)], " ")
			if more := len(w.Actions) - namesShown; more > 0 {
				names += fmt.Sprintf(" and %d more", more)
			}
			rows = append(rows, []any{w.ID, w.Home, workerState(w), w.Running, w.Slots, names})
		}
		return a.printTable("WORKER\tHOME\tSTATE\tRUNNING\tSLOTS\tACTIONS", rows)
	})
}

func workerState(w discovery.Worker) string {
	switch {
	case w.Draining:
		return "draining"
	case w.Unhealthy != "":
		return "unhealthy: " + w.Unhealthy
	}
	return "ready"
}

func (a *app) describeCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "describe NAME", Short: "Show the ports and headers of an action",
		Args: cobra.MatchAll(needsName("an action"), cobra.ExactArgs(1)),
	}
	return a.catalogCommand(command, func(catalog *discovery.Catalog, args []string, asJSON bool) error {
		document, err := catalog.Document().Only(args[0])
		if err != nil {
			return err
		}
		action := catalog.Actions[slices.IndexFunc(catalog.Actions, func(a discovery.Action) bool { return a.Schema.Name == args[0] })]
		document, _ = document.Select(mesh.Filter{}) // hides autofilled inputs
		a.warnOfConflict(action)
		if asJSON {
			return a.printJSON(document)
		}
		return a.describe(document.Actions[0].Schema, action.Workers)
	})
}

func (a *app) describe(schema *mesh.Schema, workers int) error {
	fmt.Fprintln(a.Out, strings.TrimSpace(oneLine(schema.Name+" "+schema.Version)))
	if schema.Description != "" {
		fmt.Fprintln(a.Out, printable(schema.Description))
	}
	facts := slices.Concat([]string{fmt.Sprintf("workers: %d", workers)}, when(schema.Idempotent, "idempotent"),
		when(schema.ReadOnly, "read-only"), when(schema.Destructive != nil && *schema.Destructive, "destructive"),
		when(schema.Internal, "internal"), when(schema.Timeout > 0, "timeout: "+schema.Timeout.String()),
		when(len(schema.Tags) > 0, "tags: "+strings.Join(schema.Tags, " ")))
	fmt.Fprintf(a.Out, "%s\n\n", oneLine(strings.Join(facts, ", ")))
	var rows [][]any
	for _, port := range schema.Inputs {
		rows = append(rows, portRow("input", port, port.Required))
	}
	for _, port := range schema.Outputs {
		rows = append(rows, portRow("output", port, false))
	}
	for _, header := range schema.Headers {
		notes := when(header.Required, "required")
		if header.Default != nil {
			notes = []string{fmt.Sprintf("default %q", *header.Default)}
		}
		rows = append(rows, []any{"header", header.Name, "", strings.Join(notes, ", "), header.Description})
	}
	return a.printTable("KIND\tNAME\tTYPE\tNOTES\tDESCRIPTION", rows)
}

func portRow(kind string, port mesh.Port, required bool) []any {
	var hints struct{ Default json.RawMessage }
	_ = json.Unmarshal(port.JSONSchema, &hints) // there may be none
	notes := slices.Concat(when(!port.Unary, "stream"), when(required, "required"), when(hints.Default != nil, "default "+string(hints.Default)))
	return []any{kind, port.Name, port.Type, strings.Join(notes, ", "), port.Description}
}

func when(condition bool, text string) []string {
	if condition {
		return []string{text}
	}
	return nil
}
