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

// writeStep is how much a client must read within the idle limit.
const writeStep = 256 << 10

// A watched exchange fails a read or a write on which the client stalls. The
// time between them is the handler's, and has no bound.
type watched struct {
	http.ResponseWriter
	request  *http.Request
	body     io.ReadCloser
	control  *http.ResponseController
	patience time.Duration
	hijacked bool

	mu sync.Mutex
	// bodyOver says that the server now reads the connection, to see the client
	// leave. A deadline would look the same to it.
	bodyOver bool
}

func watch(w http.ResponseWriter, r *http.Request, patience time.Duration) *watched {
	x := &watched{ResponseWriter: w, request: r, body: r.Body, control: http.NewResponseController(w), patience: patience}
	if x.bodyOver = r.Body == nil || r.Body == http.NoBody; !x.bodyOver {
		r.Body = watchedBody{x}
	}
	return x
}

// Errors of deadlines are ignored throughout: not every ResponseWriter has them.

func (x *watched) Write(data []byte) (written int, _ error) {
	defer x.control.SetWriteDeadline(time.Time{}) //nolint:errcheck // see above
	for step := range slices.Chunk(data, writeStep) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.patience))
		count, err := x.ResponseWriter.Write(step)
		if written += count; err != nil {
			return written, err
		}
	}
	return written, nil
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

func (x *watched) setReadDeadline(deadline time.Time, over bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.bodyOver {
		_ = x.control.SetReadDeadline(deadline)
		x.bodyOver = over
	}
}

type watchedBody struct{ *watched }

func (b watchedBody) Read(into []byte) (int, error) {
	b.setReadDeadline(time.Now().Add(b.patience), false)
	count, err := b.body.Read(into)
	if err == nil || err == io.EOF {
		b.setReadDeadline(time.Time{}, err == io.EOF)
	} else {
		b.setReadDeadline(time.Now(), true)
	}
	return count, err
}

func (b watchedBody) Close() error { return b.body.Close() }
