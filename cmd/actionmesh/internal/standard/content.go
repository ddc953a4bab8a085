package standard

import (
	"bytes"
	"io"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	defaultChunk = 64 << 10
	largestChunk = 8 << 20
)

// A writerFunc is a writer that takes all of its data or fails.
type writerFunc func([]byte) error

func (write writerFunc) Write(data []byte) (int, error) {
	if err := write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// pieces returns a writer that puts each write on an output.
func (c *call) pieces(output string) io.Writer {
	return writerFunc(func(data []byte) error { return c.put(output, data) })
}

// bounded returns a writer that fails after most bytes, or never if that is 0.
func bounded(w io.Writer, most int64, option string) io.Writer {
	var total int64
	return writerFunc(func(data []byte) error {
		total += int64(len(data))
		if most > 0 && total > most {
			return mesh.Errorf(mesh.ResourceExhausted, "there are more than the %d bytes that the option %s allows", most, option)
		}
		_, err := w.Write(data)
		return err
	})
}

// A textWriter gathers text for an output, whole or by the line. It holds nothing if
// the flow does not read that output.
type textWriter struct {
	call   *call
	output string
	byLine bool
	take   func(text string) error
	held   []byte
	begun  bool
}

func (c *call) lines(output string) *textWriter {
	return &textWriter{call: c, output: output, byLine: true, take: func(line string) error { return c.put(output, line) }}
}

func (c *call) whole(output string) *textWriter {
	return &textWriter{call: c, output: output, take: func(text string) error { return c.give(output, text) }}
}

func (w *textWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && w.call.wants(w.output); {
		piece, after, ended := rest, []byte(nil), false
		if w.byLine {
			piece, after, ended = bytes.Cut(rest, []byte("\n"))
		}
		w.held, rest = append(w.held, piece...), after
		if len(w.held) > limit.Value {
			return 0, mesh.Errorf(mesh.ResourceExhausted, "a value of the output %q is over the limit of %d MiB%s", w.output, limit.Value>>20, w.advice())
		}
		if ended {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

func (w *textWriter) advice() string {
	return `; if the flow does not need it, give the option {"omit": ["` + w.output + `"]}`
}

func (w *textWriter) flush() error {
	text := w.held
	if !w.begun {
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
	}
	if w.byLine {
		text = bytes.TrimSuffix(text, []byte("\r"))
	}
	w.held, w.begun = w.held[:0], true
	if !utf8.Valid(text) {
		return invalidf("the output %q would not be UTF-8 text%s", w.output, w.advice())
	}
	return w.take(string(text))
}

// finish gives the whole text, or a last line that has no line break.
func (w *textWriter) finish() error {
	if !w.call.wants(w.output) || w.byLine && len(w.held) == 0 {
		return nil
	}
	return w.flush()
}

// spread reads from in pieces of up to size bytes, for an output of bytes and some of text.
func (c *call) spread(from io.Reader, size int, most int64, option, output string, texts ...*textWriter) error {
	if size < 1 || size > largestChunk {
		return invalidf("the option chunk_bytes is %d; want 1 to %d", size, largestChunk)
	}
	writers := []io.Writer{writerFunc(func([]byte) error { return c.ctx.Err() }), c.pieces(output)}
	for _, text := range texts {
		writers = append(writers, text)
	}
	// The struct hides any WriteTo, which would choose the size itself.
	_, err := io.CopyBuffer(bounded(io.MultiWriter(writers...), most, option), struct{ io.Reader }{from}, make([]byte, size))
	for i := 0; err == nil && i < len(texts); i++ {
		err = texts[i].finish()
	}
	if err != nil {
		return err
	}
	return c.Output(output).Finalize(c.ctx)
}
