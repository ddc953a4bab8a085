package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/roster"
	"github.com/actionmesh/actionmesh/internal/steer"
)

const (
	// passStep is how much later a ticket comes back, with each time that it has been
	// round all the workers in vain.
	passStep = 10 * time.Millisecond
	// passTime is about what a ticket takes to go round once, on top of any wait.
	passTime = 100 * time.Millisecond
)

// belongsElsewhere reports whether a durable call should go to another worker, by the
// route of its action or by its affinity key, and when its ticket should come back.
// A queue hands a ticket to whoever asks, so workers pass it on until the right one has it.
func (d *durableCall) belongsElsewhere(ctx context.Context, request *job.Request, version string) (delay time.Duration, elsewhere bool) {
	w, call := d.w, d.stored
	var r *roster.Roster
	w.peer.Do(func(now time.Duration) {
		if call.Affinity != "" || request.Version == "" && w.routes.Routes[call.Action] != nil {
			r = w.rosters.Use(now, call.Action, request.Shape())
		}
	})
	if r == nil {
		return 0, false
	}
	select {
	case <-r.Settled():
	case <-ctx.Done():
	}
	meta, _ := d.ticket.Metadata() // the broker writes it
	key := steer.Hash(cmp.Or(call.Affinity, call.ID))
	w.peer.Do(func(time.Duration) {
		wanted := request.Version
		if wanted == "" {
			wanted = w.routes.Routes[call.Action].Pick(key, r.Serves)
		}
		elsewhere = wanted != "" && wanted != version
		if preferred := r.Preferred(key, wanted); !elsewhere && call.Affinity != "" && preferred != nil {
			waited := time.Since(meta.Timestamp)
			elsewhere = preferred.Address != roster.Address{Peer: w.bus.ID, Number: w.number} && waited < passTime+preferred.Patience(limit.AffinityWait)
		}
		rounds := int(meta.NumDelivered) / (r.Size() + 1)
		delay = min(time.Duration(rounds)*passStep, time.Second)
	})
	return delay, elsewhere
}
