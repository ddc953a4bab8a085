package worker

import "time"

// crewIdleTime is how long a goroutine waits for another handler to run.
const crewIdleTime = time.Second

// A crew runs handlers on goroutines that it keeps for a moment, so that a busy
// worker does not grow a new stack for every call.
type crew struct {
	jobs chan *run
	quit <-chan struct{}
}

func (c *crew) run(job *run) {
	select {
	case c.jobs <- job:
	default:
		go c.work(job)
	}
}

func (c *crew) work(job *run) {
	job.execute()
	idle := time.NewTicker(crewIdleTime)
	defer idle.Stop()
	for worked := false; ; {
		select {
		case next := <-c.jobs:
			next.execute()
			worked = true
		case <-idle.C:
			if !worked {
				return
			}
			worked = false
		case <-c.quit:
			return
		}
	}
}
