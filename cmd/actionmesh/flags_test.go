package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// Scripts are written against these commands, flags and variables.
func TestCommandLineSurface(t *testing.T) {
	var lines strings.Builder
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		fmt.Fprintln(&lines, strings.TrimSuffix(command.UseLine(), " [flags]"))
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			words := append([]string{"--" + flag.Name, flag.Value.Type(), flag.DefValue}, flag.Annotations[variableAnnotation]...)
			if flag.Shorthand != "" {
				words = append(words, "-"+flag.Shorthand)
			}
			fmt.Fprintln(&lines, " ", strings.Join(strings.Fields(strings.Join(words, " ")), " "))
		})
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(new(app).rootCommand())
	check.Golden(t, "testdata/flags.txt", lines.String())
}

func TestHelpShowsACommandsOwnFlags(t *testing.T) {
	help := func(args ...string) string {
		var printed strings.Builder
		check.Equal(t, run(t.Context(), append(args, "--help"), portio.Terminal{Out: &printed, Err: &printed}), 0)
		return printed.String()
	}
	check.Contains(t, help(), "Run durable calls:\n  attach", "--tlscert")
	check.Contains(t, help("call"), "--embedded", "-s URL")
	check.True(t, !strings.Contains(help("call"), "--tlscert"), "the flags for the connection follow those of call")
}

func TestMistakesThatNeedNoMeshAreBadUsage(t *testing.T) {
	for line, want := range map[string]string{
		"auth tokn":                 `unknown command "tokn"`,
		"schedule lst":              `unknown command "lst"`,
		"calls --follow --limit=-1": "--limit cannot be negative",
	} {
		var printed strings.Builder
		args := append(strings.Fields(line), "--nkey="+filepath.Join(t.TempDir(), "absent")) // so that it cannot connect
		check.Equal(t, run(t.Context(), args, portio.Terminal{Out: &printed, Err: &printed}), 2)
		check.Contains(t, printed.String(), want)
	}
}
