package worker

import (
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestThePoolEndsTheGoroutinesThatItDoesNotNeed(t *testing.T) {
	var p goroutinePool
	old, recent, late := make(chan *task, 1), make(chan *task, 1), make(chan *task, 1)
	p.rest(old)
	p.tick(poolIdleTime)
	p.rest(recent)

	next := new(task)
	p.run(next)
	check.True(t, <-recent == next, "the task has not gone to the goroutine that came last")
	p.rest(recent)

	p.tick(poolIdleTime + time.Millisecond)
	check.True(t, <-old == nil && len(p.idle) == 1, "only the goroutine that has been idle too long should end")

	p.close()
	p.rest(late)
	check.True(t, <-recent == nil && <-late == nil, "a closed pool should keep no goroutine")
}
