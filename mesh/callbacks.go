package mesh

import "context"

// callbacks are guarded by the action's mutex until it has finished.
type callbacks struct {
	onDone   []func(error)
	onCancel []func()      // given before the action started
	watches  []func() bool // each stops a cancel callback
}

func (a *Action) editCallbacks() *callbacks {
	if a.callbacks == nil {
		a.callbacks = new(callbacks)
	}
	return a.callbacks
}

// OnDone has callback called once with the status, after the action has
// finished for any reason; at once, if it already has.
func (a *Action) OnDone(callback func(error)) {
	a.mu.Lock()
	finished := a.finished
	if !finished {
		c := a.editCallbacks()
		c.onDone = append(c.onDone, callback)
	}
	a.mu.Unlock()
	if finished {
		callback(a.err)
	}
}

// OnCancel has callback called once, in a goroutine of its own, if the action
// is cancelled or passes its deadline before it finishes.
func (a *Action) OnCancel(callback func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.finished:
	case a.ctx != nil:
		a.watchCancel(callback)
	default:
		c := a.editCallbacks()
		c.onCancel = append(c.onCancel, callback)
	}
}

func (a *Action) watchCancel(callback func()) {
	c := a.editCallbacks()
	c.watches = append(c.watches, context.AfterFunc(a.ctx, func() { guarded("a cancel callback", callback) }))
}

func (c *callbacks) stopWatching() {
	if c != nil {
		for _, stop := range c.watches {
			stop()
		}
	}
}

func (c *callbacks) done(err error) {
	if c != nil {
		for _, callback := range c.onDone {
			guarded("a done callback", func() { callback(err) })
		}
	}
}

func guarded(what string, callback func()) {
	var logged error
	defer recovered(what, &logged)
	callback()
}
