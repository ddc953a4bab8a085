package door

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// batchTime is how long written data waits for more, and batchBytes how much, or fastBatchBytes in a fast stream.
	batchTime                  = time.Millisecond
	batchBytes, fastBatchBytes = 4 << 10, 64 << 10
	// QuietTime is how long a stream stays silent. It is well within the idle limits of common proxies.
	QuietTime = 15 * time.Second
)

// EventStreamType is the media type of server-sent events, and EventFiller one
// that clients skip.
const (
	EventStreamType = "text/event-stream"
	EventFiller     = ":\n\n"
)

// An Outflow is the body of a streamed answer. It sends small writes together.
type Outflow struct {
	answer  io.Writer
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
	o := &Outflow{answer: w, control: http.NewResponseController(w), filler: filler, lost: lost, buffer: bufio.NewWriterSize(w, batchBytes)}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.timer = time.AfterFunc(QuietTime, o.tick)
	return o
}

// Send waits while the client is behind.
func (o *Outflow) Send(parts ...[]byte) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushSoon()
	for _, part := range parts {
		_, err = o.buffer.Write(part) // after an error, each write repeats it
	}
	return stopped(err)
}

// Stream is [Outflow.Send] for parts that write themselves.
func (o *Outflow) Stream(parts ...portjson.Writer) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushSoon()
	for _, part := range parts {
		if err := part(o.buffer); err != nil {
			return stopped(err)
		}
	}
	return nil
}

func stopped(cause error) error {
	if cause == nil {
		return nil
	}
	return mesh.Errorf(mesh.Canceled, "the client has stopped reading: %w", cause)
}

// flushSoon is for a write. A stream that fills its buffer between two ticks gets a larger one.
func (o *Outflow) flushSoon() {
	if !o.due {
		o.due = true
		o.timer.Reset(batchTime)
	} else if o.buffer.Size() == batchBytes && o.buffer.Buffered() > batchBytes*3/4 && o.buffer.Flush() == nil {
		o.buffer = bufio.NewWriterSize(o.answer, fastBatchBytes)
	}
}

// SendNow is [Outflow.Send] for data that should not wait for more.
func (o *Outflow) SendNow(data []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, err := o.buffer.Write(data)
	o.sendDue()
	return stopped(err)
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
		o.timer.Reset(QuietTime)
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
