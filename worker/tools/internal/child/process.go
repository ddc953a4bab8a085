package child

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// ExitTime is how long a process has to end by itself, once it is asked to or
// its parent has ended.
const ExitTime = 250 * time.Millisecond

// A Process is a running command, and all that it starts.
type Process struct {
	Stdin io.WriteCloser
	// Stdout ends with the command, even if another process holds it open. The
	// caller closes it.
	Stdout io.ReadCloser

	cmd    *exec.Cmd
	stdout *os.File

	mu    sync.Mutex
	tree  tree
	ended bool // and so its id may be another process's
}

// Start starts cmd. If cmd has a context, the end of that terminates it.
func Start(cmd *exec.Cmd) (*Process, error) {
	// Unlike StdoutPipe, this pipe can be read to its end after the exit.
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()
	p := &Process{cmd: cmd, stdout: stdout, Stdout: newOutput(stdout)}
	cmd.Stdout, cmd.WaitDelay = childEnd, ExitTime
	if cmd.Cancel != nil {
		cmd.Cancel = func() error {
			p.Terminate()
			return nil
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Stdin, err = cmd.StdinPipe()
	if err == nil {
		err = p.tree.start(cmd)
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	return p, nil
}

// Terminate asks the command and its descendants to end.
func (p *Process) Terminate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		p.tree.terminate()
	}
}

// Kill ends the command and its descendants.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended {
		p.tree.kill()
	}
}

// Wait waits for the command to exit, and kills what it has left behind.
func (p *Process) Wait() {
	_ = p.cmd.Wait() // ProcessState tells
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tree.kill()
	p.ended = true
	_ = p.stdout.SetReadDeadline(time.Now()) // tells Stdout to wait for no more
}
