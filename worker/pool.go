package worker

import "time"

// poolIdleTime is how long a goroutine waits for another handler to run.
const poolIdleTime = time.Second

// A goroutinePool runs handlers on goroutines that it keeps for a moment, so that
// a busy worker does not grow a new stack for every call.
type goroutinePool struct {
	tasks chan *task
	quit  <-chan struct{}
}

func (p *goroutinePool) run(t *task) {
	select {
	case p.tasks <- t:
	default:
		go p.work(t)
	}
}

func (p *goroutinePool) work(first *task) {
	first.execute()
	idle := time.NewTicker(poolIdleTime)
	defer idle.Stop()
	for worked := false; ; {
		select {
		case next := <-p.tasks:
			next.execute()
			worked = true
		case <-idle.C:
			if !worked {
				return
			}
			worked = false
		case <-p.quit:
			return
		}
	}
}
