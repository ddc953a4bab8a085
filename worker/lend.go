package worker

import "time"

// yieldTime is how long a call on a borrowed seat waits on a port before its
// siblings get a turn. One of them may be at the other end of that port.
const yieldTime = 100 * time.Millisecond

// yieldIfStuck runs at each tick, under the peer's lock.
func (r *run) yieldIfStuck(now time.Duration) {
	if r.seat == nil || !r.seat.Borrowed() {
		return
	}
	moved, waits := int64(0), false
	for _, input := range r.hidden.Inputs {
		values, _, _, starved, _ := input.Activity()
		moved, waits = moved+values, waits || starved
	}
	for _, output := range r.hidden.Outputs {
		values, _, _, _, full := output.Activity()
		moved, waits = moved+values, waits || full
	}
	if !waits || moved != r.moved || r.movedAt == 0 {
		r.moved, r.movedAt = moved, now
	} else if now-r.movedAt >= yieldTime {
		r.w.slots.Yield(now, r.seat)
	}
}
