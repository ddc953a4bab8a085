package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/mesh"
)

func (a *app) mcpCommand() *cobra.Command {
	var (
		client  clientFlags
		headers headerFlags
		cfg     gateway.MCPConfig
	)
	command := &cobra.Command{
		Use: "mcp", Short: "Serve the tools of the mesh to an MCP client over stdio", Args: cobra.NoArgs,
		Example: "  actionmesh mcp --embedded --tools ./tools\n  actionmesh mcp --tag search --background 'index_*'",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if cfg.Headers, err = headers.values(); err != nil {
				return err
			}
			return a.withMesh(command.Context(), client, func(n *node) error {
				slog.SetDefault(a.log) // it is a server, whose failures nobody else prints
				err := gateway.ServeMCP(command.Context(), n.conn, a.In, a.Out, cfg)
				if mesh.CodeOf(err) == mesh.InvalidArgument {
					return usageError{err}
				}
				return err
			})
		},
	}
	flags := command.Flags()
	client.declare(flags)
	headers.declare(flags)
	flags.StringSliceVar(&cfg.Tags, "tag", nil, "offer only tools with one of these `TAGS`")
	flags.StringSliceVar(&cfg.Include, "include", nil, "offer only tools whose names match these `GLOBS`")
	flags.StringSliceVar(&cfg.Exclude, "exclude", nil, "leave out tools whose names match these `GLOBS`")
	flags.StringSliceVar(&cfg.Background, "background", nil, "run tools whose names match these `GLOBS` as durable calls")
	return command
}
