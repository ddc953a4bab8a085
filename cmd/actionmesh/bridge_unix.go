//go:build !windows

package main

import (
	"context"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/internal/wait"
)

// interruptible returns a standard stream as a file that the runtime polls, so
// that closing it ends a read or a write that waits.
func interruptible(file *os.File) *os.File {
	own, err := syscall.Dup(int(file.Fd()))
	if err != nil || syscall.SetNonblock(own, true) != nil {
		return file
	}
	_ = file.Close() // or else the parent would not see the pipe close
	return os.NewFile(uintptr(own), file.Name())
}

// watchParent ends the bridge when its parent has died. The pipes alone do not
// always say so, because a process that the parent forked can hold them open.
func watchParent(ctx context.Context, end context.CancelCauseFunc) {
	parent := os.Getppid()
	for wait.Sleep(ctx, 200*time.Millisecond) {
		if os.Getppid() != parent {
			end(io.EOF)
		}
	}
}
