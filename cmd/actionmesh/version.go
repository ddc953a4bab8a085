package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/wire"
)

func version() string {
	info, _ := debug.ReadBuildInfo() // every module build has it
	return info.Main.Version
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Fprintf(a.Out, "actionmesh %s\nprotocol %d, durable format %d, nats-server %s, %s\n",
				version(), wire.Version, job.Format, server.VERSION, runtime.Version())
		},
	}
}
