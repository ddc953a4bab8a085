package main

import (
	"fmt"
	"go/token"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/typegen"
	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/mesh"
)

func (a *app) typesCommand() *cobra.Command {
	var client clientFlags
	command := &cobra.Command{Use: "types --lang ts|python|go", Short: "Write types for the actions of the mesh, so that a compiler checks calls", Args: cobra.NoArgs}
	client.declare(command.Flags())
	language := command.Flags().String("lang", "", "the `LANGUAGE`: ts, python or go")
	goPackage := command.Flags().String("package", "actions", "the `NAME` of the Go package")
	command.RunE = func(command *cobra.Command, _ []string) error {
		generate := map[string]func([]*mesh.Schema) string{
			"ts": typegen.TypeScript, "python": typegen.Python,
			"go": func(schemas []*mesh.Schema) string { return typegen.Go(*goPackage, schemas) },
		}[*language]
		if generate == nil {
			return usagef("--lang takes ts, python or go, not %q", *language)
		}
		if !token.IsIdentifier(*goPackage) {
			return usagef("%q is not the name of a Go package", *goPackage)
		}
		return a.withMesh(command.Context(), client, func(n *node) error {
			catalog, err := discovery.Get(command.Context(), n.conn)
			if err != nil {
				return err
			}
			if len(catalog.Actions) == 0 {
				return mesh.Errorf(mesh.NotFound, "the mesh has no actions to write types for; start their workers first")
			}
			var schemas []*mesh.Schema
			for _, action := range catalog.Actions {
				a.warnOfConflict(action)
				schemas = append(schemas, action.Schema)
			}
			_, err = fmt.Fprint(a.Out, generate(schemas))
			return err
		})
	}
	return command
}
