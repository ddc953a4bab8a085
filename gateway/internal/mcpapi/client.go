// Package mcpapi is the door for MCP clients, over HTTP and stdio. docs/reference/mcp.md
// describes it.
//
// Tools come from the live catalogue and differ by caller, so none is registered
// with the SDK: each [client] gets a server whose middleware answers for them.
package mcpapi

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

// A View is which tools a client is offered, and how.
type View struct {
	Filter door.ToolFilter
	// Background holds globs for the tools that start a task, beside those with
	// the tag "background".
	Background []string
}

// check refuses a malformed pattern.
func (v View) check() error {
	if _, err := v.Filter.Select(nil); err != nil {
		return err
	}
	_, err := door.ToolFilter{Include: v.Background}.Select(nil)
	return err
}

// A client is one HTTP request, or the other end of stdio.
type client struct {
	View
	core   *door.Core
	caller *door.Caller
	header http.Header
	// Over HTTP, large values bypass the SDK: arguments are those of the request,
	// if it got none, and splicer writes the result. Both are nil for stdio.
	arguments json.RawMessage
	splicer   *splicer
	// life ends the client's requests. admit counts one against the limit.
	life  context.Context
	admit func(context.Context) (context.Context, func(), error)
}

func (c *client) newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "actionmesh", Version: door.Version()}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			defer context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })()
			switch request := request.(type) {
			case *mcp.ListToolsRequest:
				return c.listTools(ctx, request)
			case *mcp.CallToolRequest:
				if c.arguments != nil {
					request.Params.Arguments = c.arguments
				}
				return c.callTool(ctx, request)
			case *mcp.SubscriptionsListenRequest:
				defer context.AfterFunc(c.core.Draining(), func() { cancel(nil) })()
			}
			return next(ctx, method, request)
		}
	})
	return server
}

// announce has the SDK tell the server's clients that the tools have changed,
// which it does only when one is added.
func announce(server *mcp.Server) {
	server.AddTool(&mcp.Tool{Name: "never-listed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
}

// protocolError is for a request that names no tool, or cannot be answered.
func protocolError(err error) error {
	problem, code := door.ProblemOf(err), int64(jsonrpc.CodeInternalError)
	switch mesh.CodeOf(err) {
	case mesh.InvalidArgument, mesh.NotFound:
		code = jsonrpc.CodeInvalidParams
	}
	data, _ := json.Marshal(problem) // it holds only strings and numbers
	return &jsonrpc.Error{Code: code, Message: problem.Detail, Data: data}
}
