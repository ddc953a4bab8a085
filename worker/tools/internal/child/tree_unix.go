//go:build unix && !linux

package child

import (
	"os/exec"
	"syscall"
)

// A tree is the process group of a command.
type tree struct{ group int }

func (t *tree) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	t.group = cmd.Process.Pid
	return nil
}

func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }

func (t *tree) kill() { _ = syscall.Kill(-t.group, syscall.SIGKILL) }
