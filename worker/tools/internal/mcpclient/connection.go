package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

const (
	// exitTime is how long a server has to end once its input has.
	exitTime = time.Second
	// mostTools ends a list whose pages never do.
	mostTools = 10_000
)

// A connection is one attempt at a session with the server.
type connection struct {
	// ready is closed once session or err is set.
	ready   chan struct{}
	session *mcp.ClientSession
	err     error
	// lost is given when the session is of no more use, and changed when its tools have changed.
	lost, changed wait.Signal
	// retired is closed once another connection has taken its place. lastWords is then the
	// end of its standard error.
	retired   chan struct{}
	lastWords string

	// stop ends the process, if there is one, and returns the end of its standard error.
	stop func() string
}

func newConnection() *connection {
	return &connection{
		ready: make(chan struct{}), retired: make(chan struct{}), lost: wait.NewSignal(), changed: wait.NewSignal(),
		stop: func() string { return "" },
	}
}

// open begins the session of c, and returns its tools. If that fails, it closes c.
func (s *Server) open(ctx context.Context, c *connection) (tools []*mcp.Tool, _ error) {
	defer close(c.ready)
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	err := s.connect(ctx, c)
	if err == nil {
		tools, err = listTools(ctx, c.session)
	}
	if err != nil {
		c.err = errors.New(s.redact(fmt.Sprintf("cannot connect to the MCP server: %v%s", err, c.close())))
	}
	return tools, c.err
}

func (s *Server) connect(ctx context.Context, c *connection) error {
	transport, err := s.transport(c)
	if err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "actionmesh", Version: "1"}, &mcp.ClientOptions{
		Capabilities:                &mcp.ClientCapabilities{},
		ToolListChangedHandler:      func(context.Context, *mcp.ToolListChangedRequest) { c.changed.Wake() },
		ProgressNotificationHandler: s.relayProgress,
	})
	if c.session, err = client.Connect(ctx, transport, nil); err != nil {
		return err
	}
	go func() {
		_ = c.session.Wait() // its calls have the error
		c.lost.Wake()
	}()
	return nil
}

func (s *Server) transport(c *connection) (mcp.Transport, error) {
	if s.remote != nil {
		stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		client := &http.Client{Transport: boundedAnswers{s.remote}, CheckRedirect: stay}
		return &mcp.StreamableClientTransport{Endpoint: s.MCP.URL, HTTPClient: client, MaxEventSize: limit.Value}, nil
	}
	ctx, terminate := context.WithCancel(context.Background())
	stderr := &child.Stderr{Line: func(line string) { s.log.Debug(s.redact(line), "channel", "stderr") }}
	cmd := exec.CommandContext(ctx, s.program, s.MCP.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.environment(), stderr
	process, err := child.Start(cmd)
	if err != nil {
		terminate()
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		defer terminate()
		process.Wait()
	}()
	c.stop = func() string {
		_ = process.Stdin.Close() // that asks a server to end
		defer time.AfterFunc(exitTime, terminate).Stop()
		<-exited
		_ = process.Stdout.Close()
		return stderr.Tail()
	}
	return &mcp.IOTransport{Reader: process.Stdout, Writer: process.Stdin, MaxLineLength: limit.Value}, nil
}

// close returns the end of the server's standard error.
func (c *connection) close() string {
	lastWords := c.stop()
	if c.session != nil {
		_ = c.session.Close() // the server may be gone
	}
	return lastWords
}

func listTools(ctx context.Context, session *mcp.ClientSession) (tools []*mcp.Tool, _ error) {
	if offers := session.InitializeResult().Capabilities; offers == nil || offers.Tools == nil {
		return nil, nil
	}
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if len(tools) == mostTools {
			return nil, fmt.Errorf("it lists over %d tools", mostTools)
		}
		tools = append(tools, tool)
	}
	return tools, nil
}
