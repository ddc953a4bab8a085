package mcpapi

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// ServeStdio serves one client, who is the user of this process, until in or ctx
// ends. Each call gets headers.
func ServeStdio(ctx context.Context, core *door.Core, in io.Reader, out io.Writer, view View, headers map[string]string) error {
	life, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(core.Context(), end)()
	c := &client{View: view, core: core, header: http.Header{}, life: life, admit: core.Admit}
	fixed := map[string]string{}
	for name, value := range headers {
		if name = strings.ToLower(name); name == door.AllowedToolsHeader {
			c.header.Set(name, value) // a request can narrow it
			c.Filter.Allowed = []string{value}
		} else {
			fixed[name] = value
		}
	}
	c.caller = core.LocalCaller(fixed)
	if err := c.check(); err != nil {
		return err
	}
	server := c.newServer()
	defer c.watch(func() { announce(server) })()
	err := server.Run(life, &mcp.IOTransport{Reader: io.NopCloser(in), Writer: unclosed{out}, MaxLineLength: int(core.Limits.Body)})
	switch {
	case ctx.Err() != nil:
		return nil
	case life.Err() != nil:
		return mesh.Errorf(mesh.Unavailable, "the connection to the mesh has closed")
	}
	return err
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }
