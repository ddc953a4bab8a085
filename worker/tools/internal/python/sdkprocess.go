package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/socket"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

const (
	// unloadTime is how long a process has to exit once its socket has ended.
	unloadTime = 3 * time.Second
	// noActionsStatus is NO_ACTIONS of actions.py.
	noActionsStatus = 86
)

var errNoActions = errors.New("the files have no actions")

// An sdkProcess is one run of `python -m actionmesh --stdio`. It is the
// socket.Host of that SDK, and the socket.Worker of its actions.
type sdkProcess struct {
	*host
	server *Server
	cmd    *exec.Cmd
	child  *child.Process
	stderr *child.Stderr

	// life ends with the socket, and hangUp ends the socket.
	life   context.Context
	hangUp context.CancelCauseFunc
	// ready is closed once bindings and actions are complete.
	ready    chan struct{}
	bindings []mesh.Binding
	actions  map[string]*sdkAction
	// done is closed when nothing of the process is left, and err says why it ended.
	done chan struct{}
	err  error

	stopping atomic.Bool
	calls    atomic.Int64
}

// An sdkAction is an action as one process serves it.
type sdkAction struct {
	file   string
	handle mesh.Handler
	schema *mesh.Schema
}

// startSDKProcess does not wait for the process to load. previous, which may be
// nil, is the one that it replaces.
func startSDKProcess(s *Server, previous *sdkProcess) (_ *sdkProcess, err error) {
	p := &sdkProcess{
		host: &s.host, server: s, cmd: exec.Command(s.program, "-c", bootstrap+"from actionmesh_host.actions import main; main()"),
		ready: make(chan struct{}), done: make(chan struct{}), actions: map[string]*sdkAction{},
	}
	p.stderr = &child.Stderr{Line: p.logLine}
	p.cmd.Stderr = p.stderr
	if p.child, err = child.Start(p.cmd); err != nil {
		return nil, fmt.Errorf("cannot start Python: %w", err)
	}
	p.life, p.hangUp = context.WithCancelCause(context.Background())
	go func() {
		defer close(p.done)
		if previous != nil {
			<-previous.done // it may hold what this one is to load
		}
		p.run()
	}()
	return p, nil
}

func (p *sdkProcess) run() {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		p.child.Wait()
	}()
	overdue := time.AfterFunc(p.server.timeout, func() {
		if !p.isReady() {
			p.hangUp(fmt.Errorf("loading the actions took over %v", p.server.timeout))
		}
	})
	defer overdue.Stop()
	context.AfterFunc(p.life, func() {
		select {
		case <-exited:
		case <-time.After(unloadTime):
			p.child.Kill()
		}
	})

	p.hangUp(p.converse())
	<-exited
	p.err = p.explainExit()
	if p.isReady() && !p.stopping.Load() {
		p.server.log.Error("a Python process has died; the next call starts another", "folder", p.server.folder.ImportPath[0], "error", p.err)
	}
}

// converse gives the process its files, and serves its socket until that ends.
func (p *sdkProcess) converse() error {
	files, _ := json.Marshal(p.server.folder)                                    // it has only strings and bytes
	_, _ = p.child.Stdin.Write(slices.Concat(hostSource(), files, []byte("\n"))) // if the process has ended, so has its socket
	return socket.Serve(p.life, socket.Pipes(p.child.Stdout, p.child.Stdin), func(string) (socket.Config, error) {
		return socket.Config{Host: p, Budget: exchange.NewBudget(limit.StreamMemory), Relay: p.relay}, nil
	})
}

func (p *sdkProcess) explainExit() error {
	cause := context.Cause(p.life)
	switch {
	case p.cmd.ProcessState.ExitCode() == noActionsStatus && !p.isReady():
		return errNoActions
	case errors.Is(cause, context.Canceled), errors.Is(cause, io.EOF):
		return fmt.Errorf("%s ended with %v%s", p.server.program, p.cmd.ProcessState, p.stderr.Tail())
	}
	return fmt.Errorf("%w%s", cause, p.stderr.Tail())
}

// logLine keeps quiet about the loading, whose failure quotes those lines.
func (p *sdkProcess) logLine(line string) {
	level := slog.LevelDebug
	if p.isReady() {
		level = slog.LevelInfo
	}
	p.server.log.Log(context.Background(), level, line, "channel", "python")
}

func (p *sdkProcess) isReady() bool {
	select {
	case <-p.ready:
		return true
	default:
		return false
	}
}

// ended reports whether the process takes no more calls.
func (p *sdkProcess) ended() bool { return p.stopping.Load() || p.life.Err() != nil }

func (p *sdkProcess) awaitReady(ctx context.Context) error {
	select {
	case <-p.ready:
		return nil
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *sdkProcess) call(ctx context.Context, action *sdkAction, a *mesh.Action) error {
	p.calls.Add(1)
	defer p.calls.Add(-1)
	return action.handle(ctx, a)
}

// stop ends the process, once its cancelled handlers have had their grace period.
func (p *sdkProcess) stop() {
	p.stopping.Store(true)
	if p.calls.Load() == 0 {
		p.hangUp(io.EOF)
	} else {
		time.AfterFunc(limit.Grace, func() { p.hangUp(io.EOF) })
	}
}

// relay binds the server's handler, which outlives this process.
func (p *sdkProcess) relay(name, file string, handle mesh.Handler) mesh.Handler {
	if !p.isReady() {
		p.actions[name] = &sdkAction{file: file, handle: handle}
	}
	return p.server.handle
}

// Serve implements socket.Host.
func (p *sdkProcess) Serve(_ context.Context, bindings []mesh.Binding, _ worker.Config) (socket.Worker, error) {
	if p.isReady() {
		return nil, mesh.Errorf(mesh.FailedPrecondition, "a tool's process serves its actions only once")
	}
	p.bindings = bindings
	for _, binding := range bindings {
		p.actions[binding.Schema().Name].schema = binding.Schema()
	}
	close(p.ready)
	return p, nil
}

func (p *sdkProcess) ID() string                  { return "tools" }
func (p *sdkProcess) Ready(context.Context) error { return nil }

// Drain is what the SDK asks for when its process gets SIGTERM. Its calls fail,
// as if it had died.
func (p *sdkProcess) Drain(context.Context) error { return p.Close() }

// Close runs before the calls of a lost socket fail, so none of their callers
// finds this process again.
func (p *sdkProcess) Close() error {
	p.hangUp(io.EOF)
	return nil
}
