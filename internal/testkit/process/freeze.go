//go:build unix

package process

import (
	"syscall"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// Freeze stops a running process, and returns once its last thread has stopped.
// Until then, some can still answer. SIGCONT wakes it.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	err := error(syscall.EINTR)
	for err == syscall.EINTR {
		_, err = syscall.Wait4(p.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
	check.OK(p.t, err)
}
