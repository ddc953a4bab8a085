package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "doctor", Short: "Check a deployment, and say how to mend what is wrong", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) (err error) {
				findings := doctor.Examine(command.Context(), n.conn, n.dispatcher)
				var rows [][]any
				for _, f := range findings {
					rows = append(rows, []any{f.Level, f.Check, f.Detail})
					if f.Advice != "" {
						rows = append(rows, []any{"", "", "to mend: " + f.Advice})
					}
				}
				if asJSON {
					err = a.printJSON(findings)
				} else {
					err = a.printTable("RESULT\tCHECK\tDETAIL", rows)
				}
				if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Problem }) {
					return errors.New("the deployment has a problem")
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
