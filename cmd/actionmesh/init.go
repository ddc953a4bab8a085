package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/starter"
)

func (a *app) initCommand() *cobra.Command {
	var language string
	command := &cobra.Command{
		Use: "init DIR", Short: "Write a worker, a caller and a test to start from", Args: cobra.ExactArgs(1),
		Example: "  actionmesh init demo --lang python",
		RunE: func(_ *cobra.Command, args []string) error {
			if language = strings.ToLower(language); !slices.Contains(starter.Languages, language) {
				return usagef("--lang is %q; want go, python or ts", language)
			}
			steps, err := starter.Write(args[0], language)
			if err == nil {
				fmt.Fprintf(a.Out, "The project is in %s. Its README.md says:\n\n%s", printable(args[0]), steps)
			}
			return err
		},
	}
	command.Flags().StringVar(&language, "lang", "", "the project's `LANGUAGE`: go, python or ts")
	_ = command.MarkFlagRequired("lang") // the flag exists
	return command
}
