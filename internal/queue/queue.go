// Package queue is the buffer behind a mesh.Node: an ordered, bounded stream
// of values. Goroutines use its blocking side; a link uses its non-blocking
// side, so a port costs no goroutine on the wire.
package queue

import (
	"context"
	"errors"
	"sync"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// An End says whether and how a stream has ended. The values are on the wire.
type End uint8

const (
	Open    End = iota
	Closed      // no more values, with no promise that they are complete
	Final       // the values are complete
	Aborted     // ended by an error
)

var (
	// ErrEnded is returned for a write after the end of the stream.
	ErrEnded = errors.New("the stream has ended")
	// ErrUnary is returned for a second value on a unary port.
	ErrUnary = errors.New("a unary port takes one value")
)

// Buffer is how far a writer runs ahead of its reader, and the first window.
var Buffer = Amount{limit.BufferBytes, limit.BufferChunks}

// A Port describes the stream in a queue.
type Port struct {
	Name, Type      string
	Unary, Required bool
}

// Rules check the values of a port.
type Rules struct {
	// Read checks a value before a reader gets it. An error aborts the stream.
	Read func(mediaType string, data []byte) error
	// Write checks a value before it is queued.
	Write func(mediaType string, data []byte) error
	// Missing, if set, replaces the clean end of an empty stream.
	Missing error
	// Type, if set, is the media type that the writer's schema gives the port.
	Type string
}

// A Tally is told of each value that is put, with its writer's context.
type Tally func(ctx context.Context, port string, values int64)

// A Waker is told that a queue needs attention. It is called with the queue
// locked, and must neither block nor call the queue.
type Waker interface{ Wake() }

// A Queue is safe for concurrent use. Call Init first.
type Queue struct {
	mu    sync.Mutex
	port  Port
	rules *Rules
	tally Tally // or nil

	segments []Segment
	head     int
	first    [1]Segment // backs segments while there is only one
	spare    []byte     // room behind the last run that was read
	held     Amount     // unread

	written, read int64 // counts of values
	bytes         int64 // of the values written, to within a byte for each
	end           End
	discarding    bool
	endSeen       bool
	err           error // why the stream was aborted
	stopped       error // why writes fail, although the stream has not ended

	readable, writable signal
	spareWake          chan struct{}

	drainer Waker // woken once, when there is something to take
	feed    *feed
	kept    *retention
	past    *Past
}

// Init names the queue's port.
func (q *Queue) Init(port Port) {
	q.port = port
	q.segments = q.first[:0]
}

// Port returns the port given to Init.
func (q *Queue) Port() *Port { return &q.port }

// SetRules replaces the rules of q.
func (q *Queue) SetRules(rules *Rules) {
	q.mu.Lock()
	q.rules = rules
	q.mu.Unlock()
}

// SetTally gives q a tally. Call it before anybody writes.
func (q *Queue) SetTally(tally Tally) { q.tally = tally }

// WrittenType returns the media type of a value that names none. In a local call
// the port is the caller's, which may take any type where the handler's has one.
func (q *Queue) WrittenType() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rules != nil && q.rules.Type != "" {
		return q.rules.Type
	}
	return q.port.Type
}

// A State is a view of a queue at one moment.
type State struct {
	Held          Amount
	Written, Read int64
	End           End
	Err           error
	Discarding    bool
	// Seen is true once a reader has had a value or the end.
	Seen bool
}

// State returns the state of q.
func (q *Queue) State() State {
	q.mu.Lock()
	defer q.mu.Unlock()
	return State{q.held, q.written, q.read, q.end, q.err, q.discarding, q.seen()}
}

// Activity returns how much has been written, and who is waiting.
func (q *Queue) Activity() (values, bytes int64, ended, readerWaits, full bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.written, q.bytes, q.end != Open, q.readable.awaited(), q.held.Reaches(Buffer) || q.writable.awaited()
}

func (q *Queue) seen() bool { return !q.discarding && (q.read > 0 || q.endSeen) }

// Finish ends the stream, and reports whether it was still open. err is the
// reason for Aborted. Unread values stay readable.
func (q *Queue) Finish(end End, err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.end != Open {
		return false
	}
	q.end, q.err = end, err
	q.wakeReaders()
	q.writable.wake()
	return true
}

// Stop fails all writes, now and later, with err. It does not end the stream.
func (q *Queue) Stop(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stopped == nil {
		q.stopped = err
	}
	q.writable.wake()
}

// Discard drops every value, now and later. Writers never block again.
func (q *Queue) Discard() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.discarding = true
	q.clear()
}

// Clear drops the values that q holds, read or not.
func (q *Queue) Clear() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.clear()
}

// Cut drops the unread values and makes err the stream's end, even if it had
// ended cleanly. A stream that has been read to its end is left alone.
func (q *Queue) Cut(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.end == Open || q.held.Chunks > 0 {
		q.cut(err)
	}
}

func (q *Queue) cut(err error) {
	q.clear()
	q.end, q.err = Aborted, err
	q.wakeReaders()
	q.writable.wake()
}

func (q *Queue) clear() {
	q.first[0] = Segment{}
	q.segments, q.head, q.spare, q.kept = q.first[:0], 0, nil, nil
	q.release(q.held)
}

func (q *Queue) wakeReaders() {
	q.readable.wake()
	if q.drainer != nil {
		q.drainer.Wake()
		q.drainer = nil
	}
}
