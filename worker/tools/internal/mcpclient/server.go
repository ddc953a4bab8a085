package mcpclient

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// The pause before another attempt doubles from firstPause to lastPause. A session that
// has lasted for steadyTime is followed by none.
const firstPause, lastPause, steadyTime = 100 * time.Millisecond, 5 * time.Second, 10 * time.Second

// A Server keeps one connection to an MCP server, which all calls share, and makes
// another when that is lost.
type Server struct {
	*manifest
	timeout time.Duration
	log     *slog.Logger
	end     context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	current *connection
	// calls holds the context of each call that runs, by its progress token.
	calls  map[string]context.Context
	closed bool

	// listMu guards the rest, and keeps the calls of onChange in order.
	listMu   sync.Mutex
	tools    []*mcp.Tool
	onChange func([]mesh.Binding)
	// untold says that tools has changed while there was no onChange.
	untold bool
}

// Start connects to the server of the manifest at path, and returns it with its tools.
// timeout bounds connecting, and each call unless the manifest has its own.
func Start(ctx context.Context, path string, source []byte, timeout time.Duration, log *slog.Logger) (*Server, []mesh.Binding, error) {
	m, err := readManifest(path, source)
	if err != nil {
		return nil, nil, err
	}
	s := &Server{manifest: m, timeout: timeout, log: log, done: make(chan struct{}), current: newConnection(), calls: map[string]context.Context{}}
	if s.tools, err = s.open(ctx, s.current); err != nil {
		s.release()
		return nil, nil, err
	}
	bindings := s.bind(s.tools)
	life, end := context.WithCancel(context.Background())
	s.end = end
	go s.keep(life, s.current)
	return s, bindings, nil
}

// keep replaces each connection that is lost, or cannot be made, until life ends.
func (s *Server) keep(life context.Context, c *connection) {
	defer s.release()
	var pause time.Duration
	for {
		began := time.Now()
		if c.err == nil {
			s.follow(life, c)
			c.lastWords = s.redact(c.close())
		} else {
			wait.Sleep(life, pause) // calls fail at once meanwhile
		}
		next := s.retire(c)
		if life.Err() != nil {
			next.err = mesh.Errorf(mesh.Unavailable, "the MCP server has been closed")
			close(next.ready)
			return
		}
		if c.err == nil {
			s.log.Warn("the connection to an MCP server has ended, and is made again" + c.lastWords)
			if time.Since(began) > steadyTime {
				pause = 0
			}
			wait.Sleep(life, pause) // calls wait meanwhile
		}
		pause = min(max(2*pause, firstPause), lastPause)
		c = next
		if tools, err := s.open(life, c); err == nil {
			s.publish(tools)
		} else if life.Err() == nil {
			s.log.Warn("an MCP server is down", "error", err)
		}
	}
}

// retire returns the connection that takes the place of c, and has yet to be opened.
func (s *Server) retire(c *connection) *connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = newConnection()
	close(c.retired)
	return s.current
}

func (s *Server) release() {
	if s.remote != nil {
		s.remote.Close()
	}
	close(s.done)
}

// follow lists the tools again when they change, until c is lost or life ends.
func (s *Server) follow(life context.Context, c *connection) {
	for {
		select {
		case <-life.Done():
			return
		case <-c.lost:
			return
		case <-c.changed:
		}
		ctx, cancel := context.WithTimeout(life, s.timeout)
		tools, err := listTools(ctx, c.session)
		cancel()
		if err == nil {
			s.publish(tools)
		} else if life.Err() == nil {
			s.log.Warn("the changed tools of an MCP server cannot be listed", "error", s.redact(err.Error()))
		}
	}
}

func (s *Server) publish(tools []*mcp.Tool) {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	if !reflect.DeepEqual(tools, s.tools) {
		s.tools, s.untold = tools, true
		s.tell()
	}
}

// OnChange has onChange called with all the tools whenever they have changed since [Start].
func (s *Server) OnChange(onChange func([]mesh.Binding)) {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	s.onChange = onChange
	s.tell()
}

// tell needs listMu.
func (s *Server) tell() {
	if s.untold && s.onChange != nil {
		s.untold = false
		s.onChange(s.bind(s.tools))
	}
}

// enter notes a call that runs, until leave is called.
func (s *Server) enter(ctx context.Context, token string) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[token] = ctx
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, token)
		if s.closed && len(s.calls) == 0 {
			s.end()
		}
	}
}

// Close ends the connection now if nobody waits for a call, and otherwise after its calls.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	busy := false
	for _, ctx := range s.calls {
		busy = busy || ctx.Err() == nil
	}
	s.mu.Unlock()
	if !busy {
		s.end()
		<-s.done
	}
}
