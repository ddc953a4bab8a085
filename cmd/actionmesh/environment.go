package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variableAnnotation = "variable"

// fromEnvironment lets a variable stand in for a flag that is not given.
func fromEnvironment(flags *pflag.FlagSet, name, variable string) {
	flag := flags.Lookup(name)
	flag.Usage += " ($" + variable + ")"
	flag.Annotations = map[string][]string{variableAnnotation: {variable}}
}

func applyEnvironment(command *cobra.Command) (err error) {
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			if value := os.Getenv(variable); value != "" && !flag.Changed {
				if invalid := flag.Value.Set(value); invalid != nil {
					err = fmt.Errorf("the variable %s: %w", variable, invalid)
				}
			}
		}
	})
	return err
}
