package httpapi

import (
	"bufio"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// batchTime is how long written data waits for more, and batchBytes how much.
	batchTime  = time.Millisecond
	batchBytes = 64 << 10
	// quietTime is well within the idle limits of common proxies.
	quietTime = 15 * time.Second
)

// An outflow is the body of a streamed answer. It sends small writes together.
type outflow struct {
	control *http.ResponseController
	// filler, if not empty, is sent after each quietTime, and lost is called if
	// the client is found to be gone between writes.
	filler string
	lost   func()

	mu     sync.Mutex
	buffer *bufio.Writer
	timer  *time.Timer
	due    bool // the timer runs for batchTime
	closed bool
}

func newOutflow(w http.ResponseWriter, filler string, lost func()) *outflow {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the stream back
	o := &outflow{control: http.NewResponseController(w), filler: filler, lost: lost, buffer: bufio.NewWriterSize(w, batchBytes)}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer = time.AfterFunc(quietTime, o.tick)
	return o
}

// write waits while the client is behind.
func (o *outflow) write(parts ...[]byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.due {
		o.due = true
		o.timer.Reset(batchTime)
	}
	for _, part := range parts {
		if _, err := o.buffer.Write(part); err != nil {
			return mesh.Errorf(mesh.Canceled, "the client has stopped reading: %w", err)
		}
	}
	return nil
}

func (o *outflow) tick() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	if !o.due {
		_, _ = o.buffer.WriteString(o.filler) // flush reports it
	}
	if o.due = false; o.flush() != nil {
		o.lost()
	} else if o.filler != "" {
		o.timer.Reset(quietTime)
	}
}

func (o *outflow) flush() error {
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	if err := o.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// close sends what is left. Call it before the handler returns.
func (o *outflow) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.timer.Stop()
	_ = o.flush() // the client may have left
}
