package door

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// writeStep is how much a client must read within the idle limit.
	writeStep = 256 << 10
	// lastRead lets a Read whose data is on its way succeed. After one that fails,
	// the server may reset the connection before the client has read the answer.
	lastRead = 100 * time.Millisecond
)

// A watched exchange fails a read or a write on which the client stalls. The
// time between them is the handler's, and has no bound.
type watched struct {
	http.ResponseWriter
	request  *http.Request
	body     io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
	hijacked bool
	memory   Memory

	mu sync.Mutex
	// bodyOver says that the server now reads the connection, to see the client
	// leave. A deadline would look the same to it.
	bodyOver        bool
	reading, closed bool
}

func watch(w http.ResponseWriter, r *http.Request, patience time.Duration) *watched {
	x := &watched{ResponseWriter: w, request: r, body: r.Body, control: http.NewResponseController(w), patience: patience}
	x.bodyOver = r.Body == nil || r.Body == http.NoBody
	if !x.bodyOver {
		r.Body = watchedBody{x}
	}
	return x
}

// Errors of deadlines are ignored throughout: not every ResponseWriter has them.

func (x *watched) Write(data []byte) (written int, _ error) {
	defer x.control.SetWriteDeadline(time.Time{}) //nolint:errcheck // see above
	for step := range slices.Chunk(data, writeStep) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.patience))
		count, err := x.writeStep(step)
		written += count
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// writeStep fails early if the client stalls on memory that others wait for.
func (x *watched) writeStep(step []byte) (int, error) {
	drop := func() { _ = x.control.SetWriteDeadline(time.Now()) }
	defer x.memory.Input.AwaitClient(drop)()
	defer x.memory.Output.AwaitClient(drop)()
	return x.ResponseWriter.Write(step)
}

func (x *watched) FlushError() error {
	_ = x.control.SetWriteDeadline(time.Now().Add(x.patience))
	defer x.control.SetWriteDeadline(time.Time{}) //nolint:errcheck // see above
	return x.control.Flush()
}

func (x *watched) Flush() { _ = x.FlushError() }

func (x *watched) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.hijacked = true
	return x.control.Hijack()
}

func (x *watched) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// finish bounds what the server does after the handler: its last write, and its
// reading of what is left of the body.
func (x *watched) finish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.hijacked {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.patience))
		if !x.bodyOver {
			_ = x.control.SetReadDeadline(time.Now().Add(lastWord))
		}
	}
	x.bodyOver = true
}

type watchedBody struct{ *watched }

func (b watchedBody) Read(into []byte) (int, error) {
	if !b.beginRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	count, err := b.body.Read(into)
	b.endRead(err)
	return count, err
}

func (b watchedBody) beginRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = !b.closed
	if b.reading && !b.bodyOver {
		_ = b.control.SetReadDeadline(time.Now().Add(b.patience))
	}
	return b.reading
}

func (b watchedBody) endRead(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = false
	if b.bodyOver {
		return
	}
	var deadline time.Time
	b.bodyOver = err != nil
	if err != nil && err != io.EOF {
		deadline = time.Now()
	}
	_ = b.control.SetReadDeadline(deadline)
}

// Close ends a Read that waits for the client. The server closes the real body.
func (b watchedBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.reading && !b.bodyOver && b.control.SetReadDeadline(time.Now().Add(lastRead)) != nil {
		go b.body.Close() // it may wait for the Read
	}
	return nil
}
