package child

import (
	"os/exec"
	"strconv"
	"syscall"
)

// Isolate makes cmd the leader of a new process group.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// Terminate ends a running command and its descendants.
func Terminate(cmd *exec.Cmd) {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() // Kill follows
}

// Kill ends a started command, if it has not ended.
func Kill(cmd *exec.Cmd) { _ = cmd.Process.Kill() }
