package mcpapi

import (
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// The keys of _meta.
const (
	metaHeaders = "to.a11/headers"
	metaAction  = "to.a11/action"
	metaCallID  = "actionmesh/call_id"
	metaError   = "actionmesh/error"
	metaLog     = "actionmesh/log"
)

// metaHeadersOf returns the headers in a request's _meta, with names in lower case.
func metaHeadersOf(meta mcp.Meta) map[string][]string {
	headers := map[string][]string{}
	set := func(name string, value any) {
		if text, ok := value.(string); ok {
			headers[strings.ToLower(name)] = []string{text}
		}
	}
	for name, value := range meta {
		switch {
		case strings.HasPrefix(name, "x-a11-"), strings.HasPrefix(name, "x-otel-"):
			set(name, value)
		case name == "traceparent", name == "tracestate", name == "baggage":
			set("x-otel-"+name, value)
		}
	}
	listed, _ := meta[metaHeaders].(map[string]any)
	for name, value := range listed {
		set(name, value)
	}
	return headers
}

// filterFor narrows the client's filter by the tools that a request allows.
func (c *client) filterFor(meta mcp.Meta) door.ToolFilter {
	filter := c.Filter
	filter.Allowed = slices.Concat(filter.Allowed, metaHeadersOf(meta)[door.AllowedToolsHeader])
	return filter
}
