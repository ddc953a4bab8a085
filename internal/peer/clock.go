package peer

import "time"

// A clock measures leases. It counts only time in which the peer could have
// heard the others: not while its process was frozen, nor, up to a bound, while
// its connection was down.
type clock struct {
	start             time.Time
	maxStep, maxPause time.Duration

	paused    bool
	pauseLeft time.Duration
	// read is the real time of the last reading, and reading its result.
	read, reading time.Duration
}

func (c *clock) now() time.Duration { return c.advance(time.Since(c.start)) }

func (c *clock) advance(elapsed time.Duration) time.Duration {
	step := min(elapsed-c.read, c.maxStep)
	c.read = elapsed
	if c.paused {
		skipped := min(step, c.pauseLeft)
		step -= skipped
		c.pauseLeft -= skipped
	}
	c.reading += max(step, 1) // no two events share a reading
	return c.reading
}

func (c *clock) pause() {
	if !c.paused {
		c.paused, c.pauseLeft = true, c.maxPause
	}
}
