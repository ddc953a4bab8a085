package door

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/pattern"
	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/mesh"
)

// AllowedToolsHeader limits the tools that a model may use.
const AllowedToolsHeader = stdheader.AllowedTools

// Tool returns the caller's tool of that name, whose pool may be at zero, or why there is none.
func (c *Caller) Tool(ctx context.Context, name string) (*Entry, error) {
	entry, refusal := c.Lookup(ctx, name)
	if refusal == nil && entry.isTool() && entry.ToolName() == name {
		return entry, nil
	}
	tools, err := c.Tools(ctx)
	switch at := slices.IndexFunc(tools, func(e *Entry) bool { return e.ToolName() == name }); {
	case err != nil:
		return nil, err
	case at >= 0:
		return tools[at], nil
	case refusal != nil && mesh.CodeOf(refusal) != mesh.NotFound:
		return nil, refusal
	}
	if dormant := c.DormantTool(ctx, name); dormant != nil {
		return dormant, nil
	}
	return nil, NoTool(name, tools)
}

// NoTool is the error for a name that is none of the known tools.
func NoTool(name string, known []*Entry) error {
	return notAmong("tool", name, known, (*Entry).ToolName)
}

func (e *Entry) isTool() bool { return !e.Schema.Internal && e.Description.Runnable }

// A ToolFilter narrows what a model is offered. The zero filter passes every tool.
type ToolFilter struct {
	// A tool needs one of Tags, a match in Include and none in Exclude, which are
	// globs for tool names. An empty list asks nothing.
	Tags, Include, Exclude []string
	// Allowed holds values of [AllowedToolsHeader]. An action must match each.
	Allowed []string
}

// ToolFilterOf reads the query keys tag, include and exclude, which may be
// repeated or hold commas, and the header of allowed tools.
func ToolFilterOf(query url.Values, allowed []string) ToolFilter {
	filter := ToolFilter{Tags: CommaList(query["tag"]...), Include: CommaList(query["include"]...), Exclude: CommaList(query["exclude"]...)}
	if len(allowed) > 0 {
		filter.Allowed = []string{strings.Join(allowed, ",")}
	}
	return filter
}

// CommaList returns the items in texts, which commas separate.
func CommaList(texts ...string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Select returns the tools that pass. A malformed pattern is INVALID_ARGUMENT.
func (f ToolFilter) Select(tools []*Entry) ([]*Entry, error) {
	for _, glob := range slices.Concat(f.Include, f.Exclude) {
		if _, err := path.Match(glob, ""); err != nil {
			return nil, Refuse(mesh.InvalidArgument, "the name pattern %.140q is malformed", glob)
		}
	}
	tools = slices.DeleteFunc(slices.Clone(tools), func(e *Entry) bool { return !f.passes(e) })
	for _, header := range f.Allowed {
		patterns, err := allowedPatterns(header)
		if err != nil {
			return nil, err
		}
		tools = slices.DeleteFunc(tools, func(e *Entry) bool { return !patterns.Matches(e.Schema.Name) })
	}
	return tools, nil
}

func (f ToolFilter) passes(e *Entry) bool {
	tagged := func(tag string) bool { return slices.Contains(e.Schema.Tags, tag) }
	named := func(glob string) bool {
		matched, _ := path.Match(glob, e.ToolName()) // Select has checked it
		return matched
	}
	return (len(f.Tags) == 0 || slices.ContainsFunc(f.Tags, tagged)) &&
		(len(f.Include) == 0 || slices.ContainsFunc(f.Include, named)) && !slices.ContainsFunc(f.Exclude, named)
}

func allowedPatterns(header string) (pattern.Set, error) {
	if len(header) > limit.Patterns {
		return nil, Refuse(mesh.InvalidArgument, "header %s is over the limit of %d bytes", AllowedToolsHeader, limit.Patterns)
	}
	patterns, err := pattern.Compile(CommaList(header))
	if err != nil {
		return nil, Refuse(mesh.InvalidArgument, "header %s: %v", AllowedToolsHeader, err)
	}
	return patterns, nil
}
