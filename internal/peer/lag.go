package peer

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Go runs its goroutines in turn. While hundreds of handlers compute, a goroutine
// that the network wakes waits for seconds, though one that a timer wakes runs
// at once. Such a peer can speak, but is slow to hear. It measures that lag and
// tells the others, and both sides lengthen their patience by it.
const (
	// lagThreshold is the least lag that counts.
	lagThreshold = 50 * time.Millisecond
	// lagTurns is how many waits for a processor one exchange of messages may take.
	lagTurns = 8
	// maxAllowance bounds how much later a dead peer is found out.
	maxAllowance = time.Minute
)

// A lagMeter is safe for concurrent use.
type lagMeter struct {
	// lag is the length of the last wait, or of the present one if that is longer.
	lag atomic.Int64
	// waitingSince is the start of the present wait in Unix nanoseconds, or 0.
	waitingSince atomic.Int64
}

func (m *lagMeter) current() time.Duration { return time.Duration(m.lag.Load()) }

func (m *lagMeter) set(lag time.Duration) {
	if lag < lagThreshold {
		lag = 0
	}
	m.lag.Store(int64(lag))
}

// tick counts a wait that is not over yet.
func (m *lagMeter) tick() {
	if since := m.waitingSince.Load(); since != 0 {
		m.set(max(m.current(), time.Since(time.Unix(0, since))))
	}
}

// run goes to the back of the scheduler's queue at each interval.
func (m *lagMeter) run(interval time.Duration, stop <-chan struct{}) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-stop:
			return
		}
		began := time.Now()
		m.waitingSince.Store(began.UnixNano())
		runtime.Gosched()
		m.waitingSince.Store(0)
		// One turn may be lucky, so the figure falls slowly.
		m.set(max(time.Since(began), m.current()*3/4))
	}
}

// allowance returns how much longer to wait for an answer from a side with the given lag.
func (p *Peer) allowance(remote time.Duration) time.Duration {
	return min(lagTurns*(p.lag.current()+remote), maxAllowance)
}
