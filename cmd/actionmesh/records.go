package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records"
)

func (a *app) recordsCommand() *cobra.Command {
	return commandGroup("records", "Run workflows of tools, models and reviews over files of records",
		a.recordsRunCommand(), a.recordsRetryCommand(), a.recordsCheckCommand(), a.recordsLineageCommand())
}

// runFlags are what starting a run and retrying one share.
type runFlags struct {
	client clientFlags
	config records.Config
	model  string
	asJSON bool
}

func (f *runFlags) declare(command *cobra.Command) {
	f.client.declare(command.Flags())
	declareRunFolder(command, &f.config.Out)
	declareModel(command, &f.model)
	command.Flags().IntVar(&f.config.Parallel, "parallel", records.DefaultParallel, "how many records are with the tools at once")
	command.Flags().BoolVar(&f.asJSON, "json", false, "print the summary as JSON")
}

func declareModel(command *cobra.Command, model *string) {
	command.Flags().StringVar(model, "model", "", "the chat `ACTION` for every model step; by default each step's model_name")
}

func declareRunFolder(command *cobra.Command, out *string) {
	command.Flags().StringVar(out, "out", "", "the run's `DIR`")
	cobra.CheckErr(command.MarkFlagRequired("out"))
}

func (a *app) recordsRunCommand() *cobra.Command {
	var flags runFlags
	command := &cobra.Command{
		Use: "run WORKFLOW.yml --input FILE|DIR --out DIR", Short: "Run a workflow, or go on with a run that was stopped",
		Example: "  actionmesh records run examples/records/reviews.yml --embedded --input examples/records/reviews.csv --out out",
		Args:    cobra.MatchAll(needsName("a workflow"), cobra.MaximumNArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			workflow, err := loadWorkflow(args[0])
			if err != nil {
				return err
			}
			return a.runRecords(command, workflow, flags, workflow.WithModel(flags.model).Run)
		},
	}
	flags.declare(command)
	command.Flags().StringVar(&flags.config.Input, "input", "", "a JSON, JSON Lines, CSV, TSV, XLSX, text or Markdown `FILE`, or a folder of them; by default the workflow's agent_io/staging")
	command.Flags().StringVar(&flags.config.Sheet, "sheet", "", "the `NAME` of the sheet to read in workbooks")
	command.Flags().IntVar(&flags.config.HeaderLine, "header-line", 0, "the `LINE` of the header in CSV, TSV and XLSX files; by default it is looked for")
	command.Flags().StringVar(&flags.config.Encoding, "encoding", "", "the `NAME` of the input's encoding, such as windows-1252; by default UTF-8")
	command.Flags().BoolVar(&flags.config.Fresh, "fresh", false, "forget the results of earlier runs in the folder")
	return command
}

// loadWorkflow takes a file, or the name of a workflow of the project that this folder is in.
func loadWorkflow(name string) (*records.Workflow, error) {
	if info, err := os.Stat(name); err == nil && !info.IsDir() || errors.Is(err, os.ErrPermission) {
		return records.Load(name)
	}
	inProject := filepath.Join("agent_workflow", name, "agent_config", name+".yml")
	for dir := "."; ; dir = filepath.Join(dir, "..") {
		if _, err := os.Stat(filepath.Join(dir, inProject)); err == nil {
			return records.Load(filepath.Join(dir, inProject))
		}
		here, err := os.Stat(dir)
		if above, _ := os.Stat(filepath.Join(dir, "..")); err != nil || os.SameFile(here, above) {
			break
		}
	}
	if strings.ContainsAny(name, `./\`) {
		return records.Load(name)
	}
	return nil, fmt.Errorf("%s is not a file, and there is no %s in this folder or above it", name, inProject)
}

func (a *app) recordsRetryCommand() *cobra.Command {
	var (
		flags       runFlags
		only        records.Selection
		all, dryRun bool
	)
	command := &cobra.Command{
		Use: "retry --out DIR", Short: "Run the failed records of a run again", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if all && only != (records.Selection{}) {
				return usagef("--all does not go with --from or --record")
			}
			workflow, err := records.LoadRun(flags.config.Out)
			if err != nil {
				return err
			}
			if dryRun {
				return workflow.Failures(flags.config.Out, only, func(note records.Note) {
					fmt.Fprintln(a.Out, oneLine(note.Action+" "+note.SourceGUID+" "+describeNote(&note)))
				})
			}
			return a.runRecords(command, workflow, flags, func(ctx context.Context, ex mesh.Executor, cfg records.Config) (*records.Summary, error) {
				return workflow.WithModel(flags.model).Retry(ctx, ex, cfg, only)
			})
		},
	}
	flags.declare(command)
	command.Flags().StringVar(&only.From, "from", "", "only the failures of this `ACTION` and those after it")
	command.Flags().StringVar(&only.Record, "record", "", "only the record with this source_guid, a `GUID`")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list the failures, and run nothing")
	command.Flags().BoolVar(&all, "all", false, "every failure, which is the default")
	return command
}

func (a *app) recordsCheckCommand() *cobra.Command {
	var (
		client clientFlags
		model  string
	)
	command := &cobra.Command{
		Use: "check WORKFLOW.yml", Short: "Check a workflow, and that its tools are served",
		Args: cobra.MatchAll(needsName("a workflow"), cobra.MaximumNArgs(1)),
		RunE: func(command *cobra.Command, args []string) error {
			workflow, err := loadWorkflow(args[0])
			if err == nil {
				err = a.withToolsOf(command.Context(), workflow, client, func(n *node) error {
					return workflow.WithModel(model).Check(command.Context(), n.dispatcher)
				})
			}
			if err == nil {
				fmt.Fprintln(a.Out, printable(workflow.Path()), "is ready to run")
			}
			return err
		},
	}
	client.declare(command.Flags())
	declareModel(command, &model)
	return command
}

// withToolsOf is withMesh, where an embedded one serves the workflow's project.
func (a *app) withToolsOf(ctx context.Context, workflow *records.Workflow, client clientFlags, use func(*node) error) error {
	client.worker.tools.project = filepath.Dir(workflow.Path())
	return a.withMesh(ctx, client, use)
}

type runFunc = func(context.Context, mesh.Executor, records.Config) (*records.Summary, error)

func (a *app) runRecords(command *cobra.Command, workflow *records.Workflow, flags runFlags, run runFunc) error {
	ctx := command.Context()
	if flags.config.Parallel < 1 || flags.config.Parallel > records.MaxParallel {
		return usagef("--parallel is from 1 to %d", records.MaxParallel)
	}
	if flags.config.HeaderLine < 0 {
		return usagef("--header-line is 1 or more")
	}
	if workflow.NeedsReviews() && flags.client.embedded {
		return usagef("the workflow has a human step, and nobody can reach an --embedded mesh to answer; " +
			"start `actionmesh dev` with its tools, and run it without --embedded")
	}
	flags.client.worker.slots = flags.config.Parallel * 2 // a call's slot is freed just after it ends
	var summary *records.Summary
	err := a.withToolsOf(ctx, workflow, flags.client, func(n *node) (err error) {
		if workflow.NeedsReviews() {
			if flags.config.Ask, err = n.startReviews(ctx); err != nil {
				return err
			}
		}
		progress := newRecordsProgress(a.Err)
		defer progress.clear()
		flags.config.Progress = progress.show
		summary, err = run(ctx, n.dispatcher, flags.config)
		return err
	})
	if err != nil {
		return err
	}
	if flags.asJSON {
		err = a.printJSON(summary)
	} else {
		err = a.printSummary(summary, flags.config.Out)
	}
	if code := summary.ExitCode(); err == nil && code != 0 {
		return exitError{errors.New(describeFailures(summary, flags.config.Out, retryAdvice(command.Flags()))), code}
	}
	return err
}

func (a *app) recordsLineageCommand() *cobra.Command {
	var (
		out    string
		asJSON bool
	)
	command := &cobra.Command{
		Use: "lineage ID|FILE:LINE --out DIR", Short: "Show where one record came from, and what became of it",
		Args: cobra.MatchAll(needsName("a source_guid, a target_id or FILE:LINE"), cobra.MaximumNArgs(1)),
		RunE: func(_ *cobra.Command, args []string) error {
			stages, err := records.Lineage(out, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(stages)
			}
			return a.printLineage(stages)
		},
	}
	declareRunFolder(command, &out)
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole envelopes as JSON")
	return command
}
