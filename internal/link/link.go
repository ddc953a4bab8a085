// Package link is the state machine of the numbered, ordered link between two
// peers. It has no network and no clock: messages and ticks go in, and what to
// send comes out. Times are readings of any one monotonic clock.
package link

import (
	"errors"
	"time"
)

const (
	// MaxUnacked is the most batches in flight. The stream's cap on each
	// subject must be well above it.
	MaxUnacked = 2048
	// maxEarlyBytes bounds the batches that wait for an earlier one.
	maxEarlyBytes = 16 << 20
	// maxBody bounds a body that is cut into several batches.
	maxBody = 4 << 20

	// An acknowledgement is due at once after this much, and else at a tick.
	ackBytes, ackBatches = 256 << 10, 128

	firstResend, lastResend = 500 * time.Millisecond, 2 * time.Second
	// probesPerLease is how often a silent peer is asked for a sign of life. However long
	// the lease, that is after longestProbe, since the broker may answer that it is gone.
	probesPerLease = 20
	longestProbe   = 500 * time.Millisecond
	// StallLeases is how many leases a link may make no progress while both of
	// its ends are alive. That outlasts a JetStream election.
	StallLeases = 3
)

// ErrOversize says that the other end broke the bound on a body.
var ErrOversize = errors.New("a body cut into batches is over its limit")

// A Batch is a message that is kept until the other end acknowledges it.
type Batch struct {
	Seq     int64
	Message []byte
}

type part struct {
	body []byte
	more bool
}

// A Link is one end of a link, in one epoch.
type Link struct {
	lease time.Duration
	epoch int64

	numbered     int64
	unacked      []Batch
	unackedBytes int
	progressed   time.Duration // when the oldest batch began to wait
	resendAt     time.Duration
	backoff      time.Duration
	// suspect is the last batch that was in flight at a timeout. Once the
	// resent oldest gets through, the rest up to it are resent too.
	suspect int64

	received               int64
	early                  map[int64]part
	earlyBytes             int
	partial                []byte
	owedBytes, owedBatches int

	heard, probed time.Duration
}

// New returns an empty link. To give up on a link, or to follow the other end
// into a higher epoch, replace it with a new one.
func New(now, lease time.Duration, epoch int64) Link {
	return Link{lease: lease, epoch: epoch, heard: now}
}

// Epoch returns the link's epoch.
func (l *Link) Epoch() int64 { return l.epoch }

// Numbered returns the number of the last batch sent.
func (l *Link) Numbered() int64 { return l.numbered }

// Acked returns the number of the last batch that the other end has.
func (l *Link) Acked() int64 { return l.numbered - int64(len(l.unacked)) }

// InFlight returns the bytes and batches that are not yet acknowledged.
func (l *Link) InFlight() (bytes, batches int) { return l.unackedBytes, len(l.unacked) }

// Unacknowledged returns the batches in flight.
func (l *Link) Unacknowledged() []Batch { return l.unacked }

// Silence returns how long the other end has not been heard.
func (l *Link) Silence(now time.Duration) time.Duration { return now - l.heard }

// Send numbers message as Numbered()+1, and keeps it.
func (l *Link) Send(now time.Duration, message []byte) {
	if len(l.unacked) == 0 {
		l.progress(now)
	}
	l.numbered++
	l.unacked = append(l.unacked, Batch{l.numbered, message})
	l.unackedBytes += len(message)
}

func (l *Link) progress(now time.Duration) {
	l.progressed, l.backoff, l.resendAt = now, firstResend, now+firstResend
}

// Ack returns the acknowledgement for an outgoing message, and counts it as sent.
func (l *Link) Ack() int64 {
	l.owedBytes, l.owedBatches = 0, 0
	return l.received
}

// AckDue reports whether an acknowledgement should not wait for a tick. window is
// what the other end may have in flight.
func (l *Link) AckDue(window int) bool {
	return l.owedBytes >= min(ackBytes, window/4) || l.owedBatches >= ackBatches
}

// Heard takes the acknowledgement in any message of this epoch. It passes each
// message that is no longer needed to free, and returns batches to resend.
func (l *Link) Heard(now time.Duration, ack int64, free func([]byte)) (resend []Batch) {
	l.heard = now
	if ack <= l.Acked() || ack > l.numbered {
		return nil
	}
	done := l.unacked[:ack-l.Acked()]
	for _, batch := range done {
		l.unackedBytes -= len(batch.Message)
		free(batch.Message)
	}
	left := copy(l.unacked, l.unacked[len(done):])
	clear(l.unacked[left:])
	l.unacked = l.unacked[:left]
	l.progress(now)
	if l.suspect > ack {
		resend = l.unacked[:l.suspect-ack]
	}
	l.suspect = 0
	return resend
}

// Receive takes a batch of this epoch, and passes each body that is now
// complete to deliver, in order and once, for as long as that returns nil.
func (l *Link) Receive(seq int64, body []byte, more bool, deliver func([]byte) error) error {
	l.owedBatches++ // a repeat too: the sender has missed an acknowledgement
	if seq != l.received+1 {
		_, held := l.early[seq]
		if !held && seq > l.received && seq <= l.received+2*MaxUnacked && l.earlyBytes+len(body) <= maxEarlyBytes {
			if l.early == nil {
				l.early = map[int64]part{}
			}
			l.early[seq] = part{body, more}
			l.earlyBytes += len(body)
		}
		return nil
	}
	for next, ok := (part{body, more}), true; ok; {
		if err := l.accept(next, deliver); err != nil {
			return err
		}
		next, ok = l.early[l.received+1]
		if ok {
			delete(l.early, l.received+1)
			l.earlyBytes -= len(next.body)
		}
	}
	return nil
}

func (l *Link) accept(next part, deliver func([]byte) error) error {
	l.received++
	l.owedBytes += len(next.body)
	if !next.more && l.partial == nil {
		return deliver(next.body)
	}
	if len(l.partial)+len(next.body) > maxBody {
		return ErrOversize
	}
	l.partial = append(l.partial, next.body...)
	if next.more {
		return nil
	}
	body := l.partial
	l.partial = nil
	return deliver(body)
}

// Resume is for a peer whose own connection has come back: the other end gets a
// new lease, and what is in flight is resent at the next tick.
func (l *Link) Resume(now time.Duration) {
	l.heard, l.backoff, l.resendAt = now, firstResend/2, now
}

// Due is what a tick asks for.
type Due struct {
	// Silent and Stalled say that the link must be given up: the other end has
	// been silent for a lease, or is alive but receives nothing.
	Silent, Stalled bool
	// Probe asks for a sign of life, and Ack sends an acknowledgement.
	Probe, Ack bool
	Resend     []Batch
}

// Tick advances the link's timers. inUse says that calls depend on the link.
// slack is the time until the next tick but one, so that a lease is never
// overrun. A slack below zero lengthens the lease by that much.
func (l *Link) Tick(now, slack time.Duration, inUse bool) (due Due) {
	due.Ack = l.owedBatches > 0
	if !inUse && len(l.unacked) == 0 {
		l.heard = now
		return due
	}
	silence, interval := now-l.heard, l.lease/probesPerLease
	due.Silent = silence+slack >= l.lease
	if pause := min(interval, longestProbe); silence >= pause && now-l.probed >= pause {
		due.Probe, l.probed = true, now
	}
	if len(l.unacked) == 0 {
		return due
	}
	due.Stalled = now-l.progressed+min(slack, 0) >= StallLeases*l.lease
	// Copies for a silent peer would only fill the stream.
	if now >= l.resendAt && silence < 4*interval {
		due.Resend, l.suspect = l.unacked[:1], l.numbered
		l.resendAt = now + min(l.backoff, l.lease/4)
		l.backoff = min(2*l.backoff, lastResend)
	}
	return due
}

// Waited returns how long the oldest batch has been unacknowledged.
func (l *Link) Waited(now time.Duration) time.Duration {
	if len(l.unacked) == 0 {
		return 0
	}
	return now - l.progressed
}
