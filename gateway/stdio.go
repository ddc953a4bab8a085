package gateway

import (
	"context"
	"io"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/gateway/internal/mcpapi"
	"github.com/actionmesh/actionmesh/transport"
)

// An MCPConfig sets up [ServeMCP]. The zero MCPConfig offers every tool that
// needs no scope.
type MCPConfig struct {
	// A tool needs one of Tags, a match in Include and none in Exclude, which are
	// globs for tool names. An empty list asks nothing.
	Tags, Include, Exclude []string
	// Background holds globs for the tools that start a durable call and return
	// its id, as those with the tag "background" do.
	Background []string
	// Headers are set on each call. With a token of package auth among them, all
	// tools are offered, and workers decide.
	Headers map[string]string
}

// ServeMCP serves the tools of the mesh to one MCP client, which writes to in and
// reads from out, as with stdio. It opens no other door. When in or ctx ends, it
// cancels the client's live calls and returns nil.
func ServeMCP(ctx context.Context, conn *transport.Conn, in io.Reader, out io.Writer, cfg MCPConfig) error {
	core, err := door.Open(ctx, conn, door.Config{})
	if err != nil {
		return err
	}
	defer core.Close()
	view := mcpapi.View{Filter: door.ToolFilter{Tags: cfg.Tags, Include: cfg.Include, Exclude: cfg.Exclude}, Background: cfg.Background}
	return mcpapi.ServeStdio(ctx, core, in, out, view, cfg.Headers)
}
