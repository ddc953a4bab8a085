package mcpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

const backgroundTag = "background"

// An offer is the tools that a client has just now.
type offer struct {
	entries []*door.Entry
	// tasks are the task tools that are listed, in place of any with their names.
	tasks []*taskTool
}

func (c *client) offer(ctx context.Context, filter door.ToolFilter) (o offer, err error) {
	if o.entries, err = c.caller.Tools(ctx); err != nil {
		return o, err
	}
	if o.entries, err = filter.Select(o.entries); err != nil {
		return o, err
	}
	if slices.ContainsFunc(o.entries, func(e *door.Entry) bool { return e.Schema.Steps }) {
		o.tasks = taskTools
	} else if len(c.Background) > 0 || slices.ContainsFunc(o.entries, c.inBackground) {
		o.tasks = slices.DeleteFunc(slices.Clone(taskTools), func(tool *taskTool) bool { return tool == signalTool })
	}
	o.entries = slices.DeleteFunc(o.entries, func(e *door.Entry) bool { return slices.Contains(o.tasks, taskToolNamed(e.ToolName())) })
	return o, nil
}

func (v View) inBackground(e *door.Entry) bool {
	return e.Schema.Steps || slices.Contains(e.Schema.Tags, backgroundTag) || slices.ContainsFunc(v.Background, func(glob string) bool {
		matched, _ := path.Match(glob, e.ToolName()) // check has passed it
		return matched
	})
}

func (c *client) listTools(ctx context.Context, request *mcp.ListToolsRequest) (mcp.Result, error) {
	var meta mcp.Meta
	if request.Params != nil {
		meta = request.Params.Meta
	}
	o, err := c.offer(ctx, c.filterFor(meta))
	if err != nil {
		return nil, protocolError(err)
	}
	tools := []*mcp.Tool{}
	for _, entry := range o.entries {
		tool := toolOf(entry)
		if c.inBackground(entry) {
			tool.Description = strings.TrimSpace(tool.Description + "\n\n" + backgroundNote)
			tool.OutputSchema = json.RawMessage(taskSchema)
		}
		tools = append(tools, tool)
	}
	for _, task := range o.tasks {
		tools = append(tools, toolOf(task.entry))
	}
	return &mcp.ListToolsResult{Tools: tools, Cacheable: mcp.Cacheable{CacheScope: "private"}}, nil
}

func toolOf(entry *door.Entry) *mcp.Tool {
	s := entry.Schema
	tool := &mcp.Tool{
		Name: entry.ToolName(), Title: s.Title, Description: cmp.Or(s.Description, s.Title, s.Name), InputSchema: entry.ToolSchema(),
		Annotations: &mcp.ToolAnnotations{
			Title: s.Title, ReadOnlyHint: s.ReadOnly, IdempotentHint: s.Idempotent, DestructiveHint: s.Destructive, OpenWorldHint: s.OpenWorld,
		},
		Meta: mcp.Meta{metaAction: mesh.Description{Schema: s, Runnable: true}},
	}
	if schema := shapeOf(s).outputSchema(); schema != nil {
		tool.OutputSchema = schema
	}
	return tool
}

// watch calls changed each time that the client's tools do, until stop is called.
func (c *client) watch(changed func()) (stop func()) {
	ctx, cancel := context.WithCancel(c.life)
	look := func() (<-chan struct{}, []*door.Entry) {
		outdated := c.core.Changed()
		o, _ := c.offer(ctx, c.Filter) // with an error, there are no tools
		return outdated, o.entries
	}
	look() // waits for the catalogue, whose filling is no change
	outdated, seen := look()
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-outdated:
			}
			before := seen
			if outdated, seen = look(); !slices.Equal(before, seen) && ctx.Err() == nil {
				changed()
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
