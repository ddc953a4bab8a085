package mcpclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

// codeRejected is the code with which the SDK marks a request that HTTP did not deliver,
// or answered with an error status.
const codeRejected = -32005

var codes = map[int64]mesh.Code{
	jsonrpc.CodeInvalidParams:  mesh.InvalidArgument,
	jsonrpc.CodeMethodNotFound: mesh.Unimplemented,
	jsonrpc.CodeInternalError:  mesh.Internal,
	codeRejected:               mesh.Unavailable,
}

func (t *tool) serve(ctx context.Context, a *mesh.Action) error {
	s := t.server
	if s.Timeout == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.timeout, mesh.Errorf(mesh.DeadlineExceeded, "the tool %s ran for over %v", a.Name(), s.timeout))
		defer cancel()
	}
	token := rand.Text()
	defer s.enter(ctx, token)()
	arguments, err := t.readArguments(ctx, a)
	if err != nil {
		return err
	}
	params := &mcp.CallToolParams{Name: t.name, Arguments: arguments}
	params.SetProgressToken(token)
	result, err := s.call(ctx, params)
	if errors.Is(err, errForgotten) {
		result, err = s.call(ctx, params)
	}
	if err != nil {
		return err
	}
	if result.IsError {
		return mesh.Errorf(mesh.Unknown, "%s", s.redact(cmp.Or(textOf(result), "the tool has failed, and does not say why")))
	}
	return deliver(ctx, a, result)
}

func (t *tool) readArguments(ctx context.Context, a *mesh.Action) (map[string]json.RawMessage, error) {
	arguments := map[string]json.RawMessage{}
	for _, port := range a.Schema().Inputs {
		value, err := child.OneJSON(ctx, a, port.Name)
		switch {
		case err != nil:
			return nil, err
		case value == nil:
		case !t.whole:
			arguments[port.Name] = value
		case json.Unmarshal(value, &arguments) != nil:
			return nil, mesh.Errorf(mesh.InvalidArgument, "the arguments must be a JSON object")
		}
	}
	return arguments, nil
}

// errForgotten is for a request that an HTTP server has not run, since it has restarted.
var errForgotten = errors.New("it does not know the session")

// call waits for a connection that is being made. The end of ctx cancels the request at the server.
func (s *Server) call(ctx context.Context, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	s.mu.Lock()
	c := s.current
	s.mu.Unlock()
	if err := await(ctx, c.ready); err != nil {
		return nil, err
	}
	if c.err != nil {
		return nil, mesh.Errorf(mesh.Unavailable, "%s: %v", s.name, c.err)
	}
	result, err := c.session.CallTool(ctx, params)
	if err == nil {
		return result, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && !errors.Is(err, mcp.ErrConnectionClosed) {
		return nil, mesh.Errorf(cmp.Or(codes[refusal.Code], mesh.Unknown), "the MCP server %s: %s", s.name, s.redact(err.Error()))
	}
	return nil, s.explainLoss(ctx, c, err)
}

// explainLoss words an error that is not the server's answer. If the session has ended, it
// returns once c has been replaced, so that the caller's next call does not meet c again.
func (s *Server) explainLoss(ctx context.Context, c *connection, cause error) error {
	patience, cancel := context.WithTimeout(ctx, 2*exitTime)
	defer cancel()
	var lastWords string
	if await(patience, c.retired) == nil {
		lastWords = c.lastWords
	}
	if errors.Is(cause, mcp.ErrSessionMissing) && !errors.Is(cause, mcp.ErrConnectionClosed) {
		return mesh.Errorf(mesh.Unavailable, "the MCP server %s: %w", s.name, errForgotten)
	}
	return mesh.Errorf(mesh.Unavailable, "the MCP server %s has not answered: %s%s", s.name, s.redact(cause.Error()), lastWords)
}

func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Server) relayProgress(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
	report := request.Params
	token, _ := report.ProgressToken.(string)
	s.mu.Lock()
	ctx := s.calls[token]
	s.mu.Unlock()
	if ctx != nil {
		mesh.ReportProgress(ctx, mesh.Progress{Done: report.Progress, Total: report.Total, Message: report.Message})
	}
}

func textOf(result *mcp.CallToolResult) string {
	var texts []string
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

func deliver(ctx context.Context, a *mesh.Action, result *mcp.CallToolResult) error {
	for _, block := range result.Content {
		port, chunk, err := valueOf(block)
		if err == nil {
			err = a.Output(port).Put(ctx, chunk)
		}
		if err != nil {
			return err
		}
	}
	if result.StructuredContent == nil {
		return nil
	}
	chunk, err := mesh.Encode(mesh.TypeJSON, result.StructuredContent)
	if err != nil {
		return err
	}
	return a.Output(resultPort).Finalize(ctx, chunk)
}

func valueOf(block mcp.Content) (port string, chunk mesh.Chunk, err error) {
	switch block := block.(type) {
	case *mcp.TextContent:
		return textPort, mesh.Text(block.Text), nil
	case *mcp.ImageContent:
		return imagesPort, mesh.Chunk{Type: block.MIMEType, Data: block.Data}, nil
	case *mcp.AudioContent:
		return audioPort, mesh.Chunk{Type: block.MIMEType, Data: block.Data}, nil
	default:
		chunk, err = mesh.Encode(mesh.TypeJSON, block)
		return resourcesPort, chunk, err
	}
}
