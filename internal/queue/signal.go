package queue

import "context"

// A signal wakes the goroutines that wait for it. Several are woken by closing
// their channel. A lone one is sent a value and hands the channel back, so that
// a reader who waits for every token makes no garbage.
type signal struct {
	woken  chan struct{}
	shared bool
}

func (s *signal) awaited() bool { return s.woken != nil }

func (s *signal) wake() {
	if s.shared {
		close(s.woken)
	} else if s.awaited() {
		s.woken <- struct{}{}
	}
	*s = signal{}
}

// Wakeups holds readers back until a carrier has delivered all that has arrived. Woken one by
// one, they would each get one value, and would keep the carrier from the processor.
type Wakeups struct{ held []signal }

func (w *Wakeups) hold(s *signal) {
	if w != nil && s.awaited() {
		w.held = append(w.held, *s)
		*s = signal{}
	}
}

// Release wakes the readers.
func (w *Wakeups) Release() {
	for i := range w.held {
		w.held[i].wake()
	}
	w.held = w.held[:0]
}

// wait unlocks q until s is given or ctx ends. On an error, which is that of
// ctx, q stays unlocked.
func (q *Queue) wait(ctx context.Context, s *signal) error {
	switch {
	case s.awaited():
		s.shared = true
	case q.spareWake != nil:
		s.woken, q.spareWake = q.spareWake, nil
	default:
		s.woken = make(chan struct{}, 1)
	}
	woken := s.woken
	q.mu.Unlock()
	select {
	case _, open := <-woken:
		q.mu.Lock()
		if open {
			q.spareWake = woken
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
