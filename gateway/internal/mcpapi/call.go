package mcpapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

func (c *client) callTool(ctx context.Context, request *mcp.CallToolRequest) (mcp.Result, error) {
	ctx, release, err := c.admit(ctx)
	if err != nil {
		return failure(err), nil
	}
	defer release()
	name := request.Params.Name
	o, err := c.offer(ctx, c.filterFor(request.Params.Meta))
	if err != nil {
		return nil, protocolError(err)
	}
	if at := slices.IndexFunc(o.entries, func(e *door.Entry) bool { return e.ToolName() == name }); at >= 0 {
		return c.run(ctx, request, o.entries[at]), nil
	}
	// A task outlives the workers that put these tools on the list.
	if tool := taskToolNamed(name); tool != nil {
		return tool.call(ctx, c, request), nil
	}
	if tool := c.dormantTool(ctx, request); tool != nil {
		return c.run(ctx, request, tool), nil
	}
	if _, err := c.caller.Tool(ctx, name); mesh.CodeOf(err) == mesh.PermissionDenied || mesh.CodeOf(err) == mesh.Unauthenticated {
		return failure(c.caller.Refused(ctx, "", err)), nil
	}
	return nil, protocolError(c.caller.Refused(ctx, "", door.NoTool(name, o.entries)))
}

// dormantTool returns the tool of a call if its pool is at zero, and the client has
// asked to wait for a worker. It is on no list, so the client's filter applies here.
func (c *client) dormantTool(ctx context.Context, request *mcp.CallToolRequest) *door.Entry {
	tool := c.caller.DormantTool(ctx, request.Params.Name)
	if tool == nil {
		return nil
	}
	headers, _ := c.headersFor(ctx, tool.Schema, request.Params.Meta)
	passing, err := c.filterFor(request.Params.Meta).Select([]*door.Entry{tool})
	if err != nil || len(passing) == 0 || headers[door.WaitHeader] == "" {
		return nil
	}
	return tool
}

func (c *client) run(ctx context.Context, request *mcp.CallToolRequest, entry *door.Entry) *mcp.CallToolResult {
	var headers map[string]string
	version := cmp.Or(c.header.Get(door.VersionHeader), door.Headers(entry.Schema, metaHeadersOf(request.Params.Meta))[door.VersionHeader])
	entry, inputs, err := c.caller.Accept(entry, version, func(variant *door.Entry) (door.Inputs, error) {
		return variant.Decode(request.Params.Arguments)
	})
	if err == nil {
		headers, err = c.headersFor(ctx, entry.Schema, request.Params.Meta)
	}
	if err != nil {
		return failure(err)
	}
	a, err := c.caller.Prepare(ctx, entry, inputs, headers)
	if err != nil {
		return failure(err)
	}
	if c.inBackground(entry) {
		return c.startTask(ctx, a)
	}
	door.DiscardUnmapped(a)
	g := c.newGathering(ctx, request)
	return g.result(a.ID(), entry.Schema, c.caller.Run(ctx, a, g.add))
}

// headersFor prefers the transport's headers, which whoever set up the client chose.
func (c *client) headersFor(ctx context.Context, schema *mesh.Schema, meta mcp.Meta) (map[string]string, error) {
	headers := door.Headers(schema, metaHeadersOf(meta))
	maps.Copy(headers, door.Headers(schema, c.header))
	allowed := c.filterFor(meta).Allowed
	if len(allowed) < 2 {
		return headers, nil
	}
	// No one list of patterns says what two have in common, but names do.
	both, err := c.offer(ctx, door.ToolFilter{Allowed: allowed})
	names := make([]string, len(both.entries))
	for i, entry := range both.entries {
		names[i] = entry.Schema.Name
	}
	headers[door.AllowedToolsHeader] = strings.Join(names, ",")
	return headers, err
}

// failure is the result that lets a model see an error, and correct itself.
func failure(err error) *mcp.CallToolResult {
	problem := door.ProblemOf(err)
	return &mcp.CallToolResult{
		IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: problem.Code + ": " + problem.Detail}},
		Meta: mcp.Meta{metaError: problem},
	}
}
