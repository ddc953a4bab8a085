package policy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

type cacheKey [sha256.Size]byte

// perCallHeaders differ between calls that are the same.
var perCallHeaders = []string{"x-a11-deadline", "x-otel-traceparent", "x-otel-tracestate"}

func (c *cache) keyOf(ctx context.Context, a *mesh.Action) (key cacheKey, cacheable bool) {
	if schema := a.Schema(); !schema.ReadOnly && !schema.Idempotent || naming.Reserved(schema.Name) {
		return key, false
	}
	headers, scope := a.Headers(), ""
	maps.DeleteFunc(headers, func(name, _ string) bool { return slices.Contains(perCallHeaders, name) })
	if c.config.Scope != nil {
		scope = c.config.Scope(ctx)
	}
	ports, steering, hash := backstage.Ports(a), backstage.Steering(a), sha256.New()
	_, outputs := ports.InUse(nil, nil)
	// Quoting and lengths keep two different calls from reading the same.
	fmt.Fprintf(hash, "%q %q %q %q %q %q %q", a.Name(), a.Schema().Version, steering.Version, steering.Tenant, scope, headers, queue.Names(nil, outputs))
	for _, input := range ports.Inputs {
		if input.Port().Unary && input.AwaitEnd(ctx) != nil {
			return key, false
		}
		end, whole := input.Whole(math.MaxInt, func(run queue.Segment) {
			for value := range run.Values {
				if fmt.Fprintf(hash, "%q %d:", value.Type, len(value.Data)); value.Meta != nil {
					fmt.Fprintf(hash, "%d %q:", value.Meta.Time.UnixNano(), value.Meta.Attributes)
				}
				hash.Write(value.Data)
			}
		})
		if fmt.Fprintf(hash, "end %d %q", end, input.Port().Name); !whole || end == queue.Open || end == queue.Aborted {
			return key, false
		}
	}
	return cacheKey(hash.Sum(nil)), true
}

// A result is the outputs of a call that succeeded, by port.
type result struct {
	stored time.Time
	ports  map[string]recording
}

type recording struct {
	values []queue.Segment
	end    queue.End
}

// capture returns nil unless outputs still have all of their values, in at most
// room bytes.
func capture(outputs []*queue.Queue, room int) *result {
	r := &result{stored: time.Now(), ports: map[string]recording{}}
	for _, output := range outputs {
		var port recording
		var whole bool
		port.end, whole = output.Whole(room, func(run queue.Segment) {
			run.Data, room = bytes.Clone(run.Data), room-run.Cost().Bytes
			port.values = append(port.values, run)
		})
		if !whole || port.end == queue.Aborted {
			return nil
		}
		r.ports[output.Port().Name] = port
	}
	return r
}

func (r *result) replay(a *mesh.Action) error {
	a.Accept()
	for _, output := range backstage.Ports(a).Outputs {
		port := r.ports[output.Port().Name]
		for _, run := range port.values {
			run.Data = bytes.Clone(run.Data)
			if err := output.Push(run); err != nil {
				return err
			}
		}
		if port.end != queue.Open {
			output.Finish(port.end, nil)
		}
	}
	return nil
}

func anyWritten(outputs []*queue.Queue) bool {
	return slices.ContainsFunc(outputs, func(output *queue.Queue) bool { return output.State().Written > 0 })
}
