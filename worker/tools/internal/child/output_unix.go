//go:build unix

package child

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
)

// pipeBytes is the most that a pipe holds, unless root has raised the limit.
const pipeBytes = 1 << 20

// An output reads a pipe. Once the pipe's deadline has passed, it reads what is
// already there and then ends.
type output struct {
	pipe    *os.File
	drained int
}

func newOutput(pipe *os.File) io.ReadCloser { return &output{pipe: pipe} }

func (o *output) Close() error { return o.pipe.Close() }

func (o *output) Read(data []byte) (int, error) {
	n, err := o.pipe.Read(data)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if o.drained >= pipeBytes {
		return 0, io.EOF // the rest is from a process that outlived the command
	}
	raw, err := o.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	var readErr error
	err = raw.Control(func(fd uintptr) { n, readErr = syscall.Read(int(fd), data) })
	if err == nil && (n == 0 || errors.Is(readErr, syscall.EAGAIN)) {
		return 0, io.EOF
	}
	n = max(n, 0)
	o.drained += n
	return n, cmp.Or(err, readErr)
}
