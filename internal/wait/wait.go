// Package wait has the two ways in which the mesh's goroutines wait between steps.
package wait

import (
	"context"
	"time"
)

// A Signal wakes one goroutine. Waking it again before that has received from it
// does nothing, so a waker never blocks.
type Signal chan struct{}

// NewSignal returns a signal that has not been given.
func NewSignal() Signal { return make(Signal, 1) }

// Wake gives the signal. It implements queue.Waker.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for delay, and reports whether ctx has outlasted that.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
