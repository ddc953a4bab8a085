package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// toolFlags say where tools are, and how they run.
type toolFlags struct {
	dirs    []string
	python  string
	timeout time.Duration
	// project is where the search for agent_actions.yml begins, if not here.
	project string
}

func (f *toolFlags) declare(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.dirs, "tools", nil, "a `DIR` of Python tools, command manifests and flows to serve; repeatable ($TOOLS_PATH)")
	flags.StringVar(&f.python, "python", "", "the `PROGRAM` that runs Python tools, by default python3")
	fromEnvironment(flags, "python", "ACTIONMESH_PYTHON")
	flags.DurationVar(&f.timeout, "tool-timeout", tools.DefaultTimeout, "how long one call of a Python or MCP tool may take")
	fromEnvironment(flags, "tool-timeout", "ACTIONMESH_TOOL_TIMEOUT")
}

// folders returns those of --tools, or else TOOLS_PATH, or else the project.
func (f *toolFlags) folders() ([]string, error) {
	if len(f.dirs) > 0 {
		return f.dirs, nil
	}
	if list := os.Getenv("TOOLS_PATH"); list != "" {
		return strings.FieldsFunc(list, func(r rune) bool { return r == os.PathListSeparator }), nil
	}
	return records.ToolPaths(cmp.Or(f.project, "."))
}

func (a *app) loadTools(ctx context.Context, flags toolFlags, conn *transport.Conn) (*tools.Set, error) {
	if flags.timeout < 0 {
		return nil, usagef("--tool-timeout cannot be negative")
	}
	dirs, err := flags.folders()
	if err != nil {
		return nil, err
	}
	return tools.Load(ctx, tools.Config{Dirs: dirs, Python: flags.python, Timeout: flags.timeout, Conn: conn, Log: a.log})
}

func (a *app) toolsCommand() *cobra.Command {
	var (
		flags  toolFlags
		asJSON bool
	)
	list := &cobra.Command{
		Use: "list [DIR]...", Short: "Show the tools in folders, or why they cannot be served",
		RunE: func(command *cobra.Command, args []string) error {
			flags.dirs = append(flags.dirs, args...)
			if dirs, err := flags.folders(); err == nil && len(dirs) == 0 {
				return usagef("tools list needs a folder")
			}
			set, err := a.loadTools(command.Context(), flags, nil)
			if err != nil {
				return err
			}
			defer set.Close()
			err = a.printTools(set.Tools(), asJSON)
			a.printSkipped(set.Skipped())
			return err
		},
	}
	flags.declare(list.Flags())
	list.Flags().BoolVar(&asJSON, "json", false, "print an a11.actions/v1 document")
	return commandGroup("tools", "Work with Python tools, command manifests and flows in folders", list)
}

func (a *app) printTools(found []tools.Tool, asJSON bool) error {
	var (
		document mesh.Document
		rows     [][]any
	)
	for _, tool := range found {
		schema := tool.Binding.Schema()
		summary, _, _ := strings.Cut(schema.Description, "\n")
		rows = append(rows, []any{schema.Name, tool.Kind, fromHere(tool.Path), summary})
		document.Actions = append(document.Actions, mesh.Description{Schema: schema, Runnable: true})
	}
	if asJSON {
		return a.printJSON(document)
	}
	if len(rows) == 0 {
		fmt.Fprintln(a.Err, "no tools: no @udf_tool function, no @actionmesh.action, no YAML file with a command, no *.tool.yml, and no .flow file")
	}
	return a.printTable("NAME\tKIND\tFILE\tDESCRIPTION", rows)
}

// skippedShown is how many files are named for one reason, so that a folder of data
// does not hide the rest.
const skippedShown = 20

// printSkipped writes to standard error, which leaves the list to programs.
func (a *app) printSkipped(skipped []tools.Skipped) {
	counts := map[string]int{}
	for _, file := range skipped {
		counts[file.Reason]++
		if counts[file.Reason] <= skippedShown {
			fmt.Fprintf(a.Err, "passed over %q: %s\n", fromHere(file.Path), file.Reason)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if more := counts[reason] - skippedShown; more > 0 {
			fmt.Fprintf(a.Err, "passed over %d more for this reason: %s\n", more, reason)
		}
	}
}

// fromHere shortens a path that lies below the working folder.
func fromHere(path string) string {
	here, _ := filepath.Abs(".") // without it, the path stays as it is
	if relative, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
