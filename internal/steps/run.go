package steps

import (
	"context"
	"encoding/json"
	"maps"
	"sync"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// A scope is in the context of a step's function.
type scope struct {
	action *mesh.Action
	name   string

	mu    sync.Mutex
	wrote Counts
}

type scopeKey struct{}

func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

// Key returns, inside a step's function, a text that is the same each time that this
// step of this call runs. Elsewhere it returns "".
func Key(ctx context.Context) string {
	s := scopeOf(ctx)
	if s == nil || s.action == nil {
		return ""
	}
	return s.action.ID() + "/" + s.name
}

// Count notes that values were written to an output with ctx. It is a queue.Tally.
func Count(ctx context.Context, port string, values int64) {
	if s := scopeOf(ctx); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.wrote[port] += values
	}
}

// Run returns the stored result of the named step, or runs fn and stores that.
func Run(ctx context.Context, name string, fn func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	o, err := begin(ctx, KindRun, name)
	if err != nil {
		return nil, err
	}
	defer o.leave()
	if o.Finished {
		return o.Result, o.Err()
	}
	if ctx.Err() != nil {
		return nil, backstage.ContextError(ctx)
	}
	s, before := &scope{action: o.action, name: name, wrote: Counts{}}, o.written()
	// What was written since the last step then stands, even if the worker is lost in this one.
	if o.book != nil && !o.stored && o.book.followsOutput(o, before) {
		if err := o.open(); err != nil {
			return nil, err
		}
	}
	result, err := fn(context.WithValue(ctx, scopeKey{}, s))
	if o.book != nil {
		o.Wrote = o.wroteSince(before, s)
	}
	return o.finish(ctx, result, err)
}

// written counts what the handler has written so far, in a durable call.
func (o *op) written() Counts {
	if o.book == nil {
		return nil
	}
	counts := Counts{}
	for _, output := range backstage.Ports(o.action).Outputs {
		counts[output.Port().Name] = output.State().Written
	}
	return counts
}

// wroteSince takes all that was written while the step ran for its own, with whatever
// context. Only beside other steps must the context tell.
func (o *op) wroteSince(before Counts, s *scope) Counts {
	if !o.book.ranAlone(o) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return maps.Clone(s.wrote)
	}
	wrote := Counts{}
	for port, count := range o.written() {
		if count > before[port] {
			wrote[port] = count - before[port]
		}
	}
	return wrote
}
