package standard

import (
	"context"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/actionmesh/actionmesh/mesh"
)

func (h *Host) streamActions() []mesh.Binding {
	return []mesh.Binding{
		define("read_stdin", ports{control}, ports{stream("bytes", mesh.TypeBytes), stream("lines", mesh.TypeText), one("is_tty", mesh.TypeJSON)},
			stdinOptions{defaultChunk}, h.readStdin),
		writeStream("write_stdout", h.Out),
		writeStream("write_stderr", h.Err),
	}
}

type stdinOptions struct {
	ChunkBytes int `json:"chunk_bytes"`
}

func (h *Host) readStdin(c *call, o stdinOptions) error {
	file, isFile := h.In.(*os.File)
	if err := c.give("is_tty", isFile && term.IsTerminal(int(file.Fd()))); err != nil {
		return err
	}
	// A read of standard input cannot be interrupted, so it is left behind a pipe that can be closed.
	from, to := io.Pipe()
	defer from.Close()
	go func() {
		_, err := io.Copy(to, h.In)
		to.CloseWithError(err)
	}()
	context.AfterFunc(c.untilStopped(nil), func() { to.CloseWithError(context.Cause(c.ctx)) })
	return c.spread(from, o.ChunkBytes, 0, "", "bytes", c.lines("lines"))
}

func writeStream(name string, w io.Writer) mesh.Binding {
	return define(name, ports{stream("content", mesh.TypeAny)}, ports{one("bytes_written", mesh.TypeJSON)}, noOptions{}, func(c *call, _ noOptions) error {
		written, err := c.copyInput(w, "content")
		if err != nil {
			return err
		}
		return c.give("bytes_written", written)
	})
}
