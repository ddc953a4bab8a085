package python

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// An Action is one that a Python file defines with the SDK.
type Action struct {
	Binding mesh.Binding
	Path    string
}

// A Server runs the SDK's actions of one folder, all in one process. If that
// dies, the next call starts another.
type Server struct {
	program string
	folder  Folder
	timeout time.Duration
	log     *slog.Logger
	host    host

	mu sync.Mutex
	// process is the latest, which may be starting or may have ended.
	process *sdkProcess
	// calls holds the context of each call that runs.
	calls  map[*mesh.Action]context.Context
	closed bool

	// schemas are those that Scan has published, by name.
	schemas map[string]*mesh.Schema
}

// NewServer returns a server that has not started. timeout bounds the loading, and
// each call of an action that has no timeout of its own. conn may be nil.
func NewServer(program string, folder Folder, timeout time.Duration, conn *transport.Conn, log *slog.Logger) *Server {
	return &Server{
		program: program, folder: folder, timeout: timeout, log: log, host: host{conn: conn},
		calls: map[*mesh.Action]context.Context{}, schemas: map[string]*mesh.Schema{},
	}
}

// Scan starts the process, and returns its actions once its classes have loaded.
func (s *Server) Scan(ctx context.Context) (actions []Action, _ error) {
	if err := s.host.open(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	p, err := s.running()
	s.mu.Unlock()
	if err == nil {
		err = p.awaitReady(ctx)
	}
	if errors.Is(err, errNoActions) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s: UDFLoadError: %w", s.folder.ImportPath[0], err)
	}
	for _, binding := range p.bindings {
		schema := binding.Schema()
		s.schemas[schema.Name] = schema
		actions = append(actions, Action{binding, p.actions[schema.Name].file})
	}
	return actions, nil
}

// running returns the process, and starts one if the last has ended. Hold mu.
func (s *Server) running() (*sdkProcess, error) {
	if s.process == nil || s.process.ended() {
		next, err := startSDKProcess(s, s.process)
		if err != nil {
			return nil, err
		}
		s.process = next
	}
	return s.process, nil
}

// handle is the handler of every action.
func (s *Server) handle(ctx context.Context, a *mesh.Action) error {
	if a.Schema().Timeout == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.timeout, mesh.Errorf(mesh.DeadlineExceeded, "the tool %s ran for over %v", a.Name(), s.timeout))
		defer cancel()
	}
	s.host.remember(a.Executor())
	s.mu.Lock()
	s.calls[a] = ctx
	p, err := s.running()
	s.mu.Unlock()
	defer s.leave(a)
	// A handler that ignores its cancellation must not keep a closed server alive.
	defer context.AfterFunc(ctx, func() { s.stopIfUnused() })()

	if err == nil {
		err = p.awaitReady(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return mesh.Errorf(mesh.Unavailable, "the Python process of %q did not start again: %v", a.Name(), err)
	}
	action := p.actions[a.Name()]
	if action == nil || !reflect.DeepEqual(action.schema, s.schemas[a.Name()]) {
		return mesh.Errorf(mesh.FailedPrecondition, "a module that %q imports has changed its schema; start the worker again", a.Name())
	}
	return p.call(ctx, action, a)
}

func (s *Server) leave(a *mesh.Action) {
	s.mu.Lock()
	delete(s.calls, a)
	s.mu.Unlock()
	s.stopIfUnused()
}

// stopIfUnused tells the process of a closed server to stop, unless it has a call
// that somebody waits for. It returns the process that it has told, or nil.
func (s *Server) stopIfUnused() *sdkProcess {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed || s.process == nil {
		return nil
	}
	for _, ctx := range s.calls {
		if ctx.Err() == nil {
			return nil
		}
	}
	s.process.stop()
	return s.process
}

// Close ends the process now if it is idle, and otherwise after its calls.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if p := s.stopIfUnused(); p != nil {
		<-p.done
	}
}

// Stopped reports whether the server has no process.
func (s *Server) Stopped() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return true
	}
	select {
	case <-s.process.done:
		return true
	default:
		return false
	}
}
