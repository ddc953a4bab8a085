// Package sched decides which call gets which slot. It is two state machines: a
// caller's [Waitlist], which holds calls until each has a worker, and a worker's
// [Slots], which shares its slots among callers.
//
// A caller first sends an offer, which reaches one worker. If workers are busy,
// it publishes a want, which reaches all of them and stands until it expires. A
// worker answers either with a claim, which holds a slot for the caller.
//
// Neither machine has a network, a clock or a lock. Their owner serializes the
// calls to them, and passes in readings of any one monotonic clock.
package sched
