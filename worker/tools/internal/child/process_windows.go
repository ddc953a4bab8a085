package child

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// A tree is a command and the descendants whose parents still run.
type tree struct{ root *os.Process }

func (t *tree) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	err := cmd.Start()
	t.root = cmd.Process
	return err
}

func (t *tree) terminate() {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(t.root.Pid)).Run() // kill follows
}

func (t *tree) kill() { _ = t.root.Kill() }

// newOutput returns the pipe as it is, since those of Windows have no deadlines.
func newOutput(pipe *os.File) io.ReadCloser { return pipe }
