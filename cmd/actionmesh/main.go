// Command actionmesh runs the parts of a mesh, and calls its actions.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/internal/history"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	// A closed pipe becomes a failed write, which cancels the call behind it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], portio.Terminal{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// An app is what all commands share.
type app struct {
	portio.Terminal
	connection connectionFlags
	memory     memoryBudget
	budgeted   bool // the command has a budget, which paceMemory has yet to apply
	logLevel   slog.Level
	log        *slog.Logger
	// running says that the command line has been understood.
	running bool
	// reportsDemand says that a scrape which lacks the demand must fail.
	reportsDemand bool
}

// A usageError is a mistake in the command line.
type usageError struct{ error }

// An exitError is a failure with an exit code of its own.
type exitError struct {
	error
	code int
}

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// run returns the exit code: 0, 1 for a failure, or 2 for bad usage.
func run(ctx context.Context, args []string, terminal portio.Terminal) int {
	a := &app{Terminal: terminal}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if _, usage := errors.AsType[usageError](err); usage || !a.running {
		fmt.Fprintf(a.Err, "%s\nRun '%s --help' for usage.\n", printable(err.Error()), command.CommandPath())
		return 2
	}
	fmt.Fprintln(a.Err, printable(err.Error()))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return 1
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "actionmesh", Short: "Typed, streaming actions on pools of workers over NATS",
		Example:       "  actionmesh call --embedded upper text=hello\n  actionmesh init demo --lang python\n  actionmesh dev",
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if err := errors.Join(applyEnvironment(command), command.ValidateRequiredFlags()); err != nil {
				return err
			}
			if err := a.budgetMemory(command); err != nil {
				return err
			}
			a.running, a.log = true, slog.New(a.logTo(a.Err))
			slog.SetDefault(a.log)
			if isServer := a.budgeted; !isServer {
				slog.SetDefault(slog.New(withoutFailures{a.log.Handler()}))
			}
			return nil
		},
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	flags := root.PersistentFlags()
	a.connection.declare(flags)
	flags.TextVar(&a.logLevel, "log-level", slog.LevelInfo, "lowest `LEVEL` to log: debug, info, warn or error")
	fromEnvironment(flags, "log-level", "ACTIONMESH_LOG_LEVEL")
	a.addCommands(root)
	return root
}

func (a *app) logTo(w io.Writer) slog.Handler {
	return slog.NewTextHandler(w, &slog.HandlerOptions{Level: a.logLevel})
}

// withoutFailures is the log of a command that prints the errors of its calls itself.
type withoutFailures struct{ slog.Handler }

func (h withoutFailures) Handle(ctx context.Context, record slog.Record) error {
	if record.Message == history.FailureMessage {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}
