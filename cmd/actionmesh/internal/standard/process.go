package standard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/mesh"
)

func (h *Host) processActions() []mesh.Binding {
	return []mesh.Binding{define("spawn_process", ports{required("program"), optional("arguments"), stream("stdin", mesh.TypeAny), control}, ports{
		one("pid", mesh.TypeJSON), stream("stdout", mesh.TypeBytes), stream("stdout_lines", mesh.TypeText), stream("stderr", mesh.TypeBytes), stream("stderr_lines", mesh.TypeText),
		one("exit_code", mesh.TypeJSON), one("signal", mesh.TypeText), one("usage", mesh.TypeJSON), one("sandbox", mesh.TypeText),
	}, processOptions{Grace: duration(5 * time.Second)}, h.spawn)}
}

type processOptions struct {
	Cwd              string            `json:"cwd"`
	Environment      map[string]string `json:"environment"`
	ClearEnvironment bool              `json:"clear_environment"`
	Grace            duration          `json:"grace"`
	MaxOutputBytes   int64             `json:"max_output_bytes"`
}

// signals are those that Go knows on every system.
var signals = map[string]syscall.Signal{"TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT}

func (h *Host) command(ctx context.Context, c *call, o processOptions) (*exec.Cmd, error) {
	if !h.Run {
		return nil, denied("run programs", "--allow-run")
	}
	var (
		program   string
		arguments names
	)
	if err := cmp.Or(c.read("program", &program), c.read("arguments", &arguments)); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, arguments...)
	if errors.Is(cmd.Err, exec.ErrNotFound) {
		return nil, mesh.Errorf(mesh.NotFound, "%w", cmd.Err)
	}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, max(time.Duration(o.Grace), 1)
	if o.Cwd != "" {
		folder, err := h.resolve(c, o.Cwd, reads)
		if err != nil {
			return nil, err
		}
		cmd.Dir = folder.path
	}
	cmd.Env = cmd.Environ()
	if o.ClearEnvironment {
		cmd.Env = []string{}
	}
	for name, value := range o.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

func (h *Host) spawn(c *call, o processOptions) error {
	running, stop := context.WithCancel(c.ctx)
	defer stop()
	cmd, err := h.command(running, c, o)
	if err != nil {
		return err
	}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := cmp.Or(inErr, outErr, errErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	context.AfterFunc(c.untilStopped(func(next command) error {
		signal, known := signals[next.Signal]
		if !known {
			return invalidf("there is no signal %.40q; want TERM, KILL, INT, HUP or QUIT", next.Signal)
		}
		_ = cmd.Process.Signal(signal) // it may have exited
		return nil
	}), stop)
	// What the program has started can hold its pipes open after it has been killed.
	context.AfterFunc(running, func() {
		time.AfterFunc(cmd.WaitDelay, func() { _, _ = stdout.Close(), stderr.Close() })
	})
	go c.feed(stdin, stop)

	var (
		readers errgroup.Group
		total   atomic.Int64
	)
	for name, pipe := range map[string]io.Reader{"stdout": stdout, "stderr": stderr} {
		readers.Go(func() error {
			counted := io.TeeReader(pipe, writerFunc(func(data []byte) error { total.Add(int64(len(data))); return nil }))
			err := c.spread(counted, defaultChunk, o.MaxOutputBytes, "max_output_bytes", name, c.lines(name+"_lines"))
			if errors.Is(err, os.ErrClosed) {
				return nil
			} else if err != nil {
				stop()
			}
			return err
		})
	}
	err = cmp.Or(c.give("pid", cmd.Process.Pid), c.give("sandbox", "none"), readers.Wait())
	if failure := cmd.Wait(); cmd.ProcessState == nil {
		return failure
	}
	if err = cmp.Or(context.Cause(c.ctx), err); err != nil {
		return err
	}
	return c.giveExit(cmd.ProcessState, total.Load())
}

// feed copies the input "stdin" to a program, which need not read it all. If the input
// fails, feed stops the program and leaves the pipe open, so that it cannot pass for whole.
func (c *call) feed(stdin io.WriteCloser, stop func()) {
	var refused error
	_, err := c.copyInput(writerFunc(func(data []byte) error {
		_, refused = stdin.Write(data)
		return refused
	}), "stdin")
	if err != nil && refused == nil {
		stop()
		return
	}
	_ = stdin.Close() // the program may have exited
	c.Input("stdin").Discard()
}

func (c *call) giveExit(state *os.ProcessState, outputBytes int64) (err error) {
	code := state.ExitCode()
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		name := status.Signal().String()
		for short, signal := range signals {
			if signal == status.Signal() {
				name = short
			}
		}
		code, err = 128+int(status.Signal()), c.give("signal", name)
	}
	return cmp.Or(err, c.give("exit_code", code),
		c.give("usage", map[string]int64{"user_ms": state.UserTime().Milliseconds(), "system_ms": state.SystemTime().Milliseconds(), "output_bytes": outputBytes}))
}
