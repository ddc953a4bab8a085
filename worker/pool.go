package worker

import (
	"slices"
	"sync"
	"time"
)

// poolIdleTime is how long a goroutine waits for another handler to run.
const poolIdleTime = time.Second

// A goroutinePool runs handlers on goroutines that it keeps for a moment, so that
// a busy worker does not grow a new stack for every call.
type goroutinePool struct {
	mu sync.Mutex
	// idle has the goroutine that came last at its end. That gets the next task, so the others can expire.
	idle   []idleGoroutine
	now    time.Duration // of the last tick
	closed bool
}

type idleGoroutine struct {
	tasks chan<- *task
	since time.Duration
}

func (p *goroutinePool) run(t *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		go p.work(t)
		return
	}
	p.idle[last].tasks <- t
	p.idle = slices.Delete(p.idle, last, last+1)
}

func (p *goroutinePool) work(first *task) {
	tasks := make(chan *task, 1)
	for t := first; t != nil; t = <-tasks {
		t.execute()
		p.rest(tasks)
	}
}

func (p *goroutinePool) rest(tasks chan<- *task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		close(tasks)
	} else {
		p.idle = append(p.idle, idleGoroutine{tasks, p.now})
	}
}

// tick ends the goroutines that have been idle for too long.
func (p *goroutinePool) tick(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now = now
	expired := 0
	for expired < len(p.idle) && now-p.idle[expired].since > poolIdleTime {
		expired++
	}
	p.end(expired)
}

func (p *goroutinePool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.end(len(p.idle))
}

// end ends the goroutines that have been idle longest. Hold mu.
func (p *goroutinePool) end(count int) {
	for _, g := range p.idle[:count] {
		close(g.tasks)
	}
	p.idle = slices.Delete(p.idle, 0, count)
}
