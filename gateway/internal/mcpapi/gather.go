package mcpapi

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// blockBytes is about what a content block takes beside its data.
const blockBytes = 64

// A gathering turns the events of one call into a tool's result.
type gathering struct {
	ctx      context.Context
	caller   *door.Caller
	splicer  *splicer
	progress *progress

	attempt
}

// An attempt is what has been gathered from one worker.
type attempt struct {
	schema   *mesh.Schema
	shape    shape
	values   *door.Result
	media    map[string][]mesh.Chunk // by output
	log      []json.RawMessage
	logBytes int
}

// newGathering returns a gathering that lasts until [gathering.result].
func (c *client) newGathering(ctx context.Context, request *mcp.CallToolRequest) *gathering {
	return &gathering{ctx: ctx, caller: c.caller, splicer: c.splicer, progress: newProgress(ctx, request)}
}

func (g *gathering) begin(schema *mesh.Schema) {
	if schema == nil {
		schema = &mesh.Schema{}
	}
	if g.values != nil {
		g.values.Reset()
	}
	s := shapeOf(schema)
	g.attempt = attempt{schema: schema, shape: s, values: g.caller.NewResult(g.ctx, s.structured), media: map[string][]mesh.Chunk{}}
}

// add is a [door.Sink].
func (g *gathering) add(event dispatcher.Event) error {
	if g.schema == nil || event.Kind == dispatcher.EventAttempt {
		g.begin(event.Schema)
	}
	switch port, _ := door.PortNamed(g.schema.Outputs, event.Port); {
	case event.Kind == dispatcher.EventLog:
		g.addRecord(event.Chunk)
	case event.Kind != dispatcher.EventValue || door.FieldOf(g.schema, event.Port) == "":
	case isMedia(port.Type):
		return g.addMedia(port, event.Chunk)
	default:
		event.Schema = nil // the result has its own
		return g.values.Add(event)
	}
	return nil
}

func (g *gathering) addMedia(port mesh.Port, value mesh.Chunk) error {
	if !isMedia(value.Type) {
		value.Type = port.Type
	}
	size, blocks := base64.StdEncoding.EncodedLen(len(value.Data)), g.media[port.Name]
	if last := len(blocks) - 1; last >= 0 && continues(blocks[last], value) {
		blocks[last].Data = append(blocks[last].Data, value.Data...)
		return g.values.Count(size)
	}
	g.media[port.Name] = append(blocks, mesh.Chunk{Type: value.Type, Data: bytes.Clone(value.Data)})
	return g.values.Count(size + blockBytes)
}

// continues reports whether next is a further piece of a file, and not a file.
func continues(file, next mesh.Chunk) bool {
	beginsFile := func(data []byte) bool {
		found := http.DetectContentType(data)
		return isMedia(found) && found != "image/x-icon" && found != "image/bmp" // those marks are too short
	}
	return file.Type == next.Type && !beginsFile(next.Data) && (isAudio(file.Type) || beginsFile(file.Data))
}

func (g *gathering) addRecord(record mesh.Chunk) {
	if progress, ok := door.ProgressOf(record); ok {
		g.progress.report(progress.Done, progress.Total, progress.Message)
	} else if log, ok := door.LogOf(record); ok {
		g.progress.say(log.Message)
		text, _ := json.Marshal(log) // its value is valid JSON
		g.logBytes += len(text)
		if g.logBytes <= limit.ToolLog {
			g.log = append(g.log, text)
		}
	}
}

// result returns that of a call that has ended with status. schema stands in for
// that of the events if there were none.
func (g *gathering) result(id string, schema *mesh.Schema, status error) (result *mcp.CallToolResult) {
	g.progress.stop()
	if g.schema == nil {
		g.begin(schema)
	}
	if status != nil {
		result = failure(status)
	} else {
		result = g.success()
	}
	result.Meta[metaCallID] = id
	if len(g.log) > 0 {
		result.Meta[metaLog] = g.log
	}
	return result
}

func (g *gathering) success() *mcp.CallToolResult {
	result := &mcp.CallToolResult{Meta: mcp.Meta{}}
	structured, text := g.content()
	if len(g.shape.fields) > 0 {
		result.StructuredContent = structured
	}
	if len(g.shape.fields) > 0 || len(g.media) == 0 {
		result.Content = append(result.Content, &mcp.TextContent{Text: text})
	}
	for _, port := range g.schema.Outputs {
		for _, block := range g.media[port.Name] {
			if data := block.Data; g.splicer != nil {
				block.Data = g.splicer.mark(func(w io.Writer) error { return portjson.WriteBase64(w, data) })
			}
			if isImage(block.Type) {
				result.Content = append(result.Content, &mcp.ImageContent{MIMEType: block.Type, Data: block.Data})
			} else {
				result.Content = append(result.Content, &mcp.AudioContent{MIMEType: block.Type, Data: block.Data})
			}
		}
	}
	return result
}

// content is [shape.content], with marks in place of a large result.
func (g *gathering) content() (structured json.RawMessage, text string) {
	pieces := g.values.Pieces()
	if g.splicer == nil || door.SizeOf(pieces) <= spliceBytes {
		return g.shape.content(g.values.JSON())
	}
	asJSON := portjson.Verbatim(pieces...)
	asText := func(w io.Writer) error { return portjson.WriteString(w, pieces...) }
	structured = g.splicer.markJSON(asJSON)
	if g.shape.wrapped {
		structured = wrap(structured)
		if pieces[0][0] == '"' {
			asText = asJSON // a string is its own text
		}
	}
	return structured, g.splicer.markText(asText)
}
