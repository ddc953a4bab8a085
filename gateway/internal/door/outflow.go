package door

import (
	"bufio"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// batchTime is how long written data waits for more, and batchBytes how much.
	batchTime  = time.Millisecond
	batchBytes = 16 << 10
	// quietTime is well within the idle limits of common proxies.
	quietTime = 15 * time.Second
)

// EventStreamType is the media type of server-sent events, and EventFiller one
// that clients skip.
const (
	EventStreamType = "text/event-stream"
	EventFiller     = ":\n\n"
)

// An Outflow is the body of a streamed answer. It sends small writes together.
type Outflow struct {
	control *http.ResponseController
	filler  string
	lost    func()

	mu     sync.Mutex
	buffer *bufio.Writer
	timer  *time.Timer
	due    bool // the timer runs for batchTime
	closed bool
}

// NewOutflow begins an answer with the status 200. filler, if not empty, keeps a
// quiet stream open, and lost is called if the client is found to be gone.
func NewOutflow(w http.ResponseWriter, filler string, lost func()) *Outflow {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the stream back
	o := &Outflow{control: http.NewResponseController(w), filler: filler, lost: lost, buffer: bufio.NewWriterSize(w, batchBytes)}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer = time.AfterFunc(quietTime, o.tick)
	return o
}

// Send waits while the client is behind.
func (o *Outflow) Send(parts ...[]byte) error { return o.Stream(portjson.Verbatim(parts...)) }

// Stream is [Outflow.Send] for parts that write themselves.
func (o *Outflow) Stream(parts ...portjson.Writer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.due {
		o.due = true
		o.timer.Reset(batchTime)
	}
	for _, part := range parts {
		if err := part(o.buffer); err != nil {
			return mesh.Errorf(mesh.Canceled, "the client has stopped reading: %w", err)
		}
	}
	return nil
}

// Flush sends what has been written now, without waiting for more.
func (o *Outflow) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer.Stop()
	o.sendDue()
}

func (o *Outflow) tick() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	if !o.due {
		_, _ = o.buffer.WriteString(o.filler) // flush reports it
	}
	o.sendDue()
}

// sendDue needs mu.
func (o *Outflow) sendDue() {
	o.due = false
	if o.flush() != nil {
		o.lost()
	} else if o.filler != "" {
		o.timer.Reset(quietTime)
	}
}

func (o *Outflow) flush() error {
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	if err := o.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// Close sends what is left. Call it before the handler returns.
func (o *Outflow) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.timer.Stop()
	_ = o.flush() // the client may have left
}
