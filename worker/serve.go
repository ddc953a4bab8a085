package worker

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/sched"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// A wantKey identifies a caller's offer or want, and how to answer it.
type wantKey struct {
	caller *peer.Remote
	ref    int64
	// These are the action's.
	idempotent, resumable bool
	// puller is set, and nothing else, for the want of a durable queue.
	puller *puller
}

// Serve implements peer.Server.
func (m *machine) Serve(now time.Duration, from *peer.Remote, f *wire.Frame) {
	w := (*Worker)(m)
	if f.Kind == wire.Release {
		w.release(now, f.Token)
		return
	}
	fit := w.fit(f.Shape)
	switch {
	case f.Kind == wire.Start:
		w.serveStart(now, from, f, fit)
	case fit.err != nil:
		from.Tell(&wire.Frame{Kind: wire.Unfit, Ref: -f.Ref, Status: exchange.StatusOf(fit.err)})
	case f.Steering.RollCall || w.mustBeRouted(from, f, fit):
		w.present(from, f.Ref, fit)
	case w.unhealthy != nil && fit.request.Kind != sched.Builtin && !w.slots.Lends(f.Ancestors):
		from.Tell(&wire.Frame{Kind: wire.Unfit, Ref: -f.Ref, Status: exchange.StatusOf(w.unhealthy)})
	default:
		if taken := w.serveRequest(now, from, f, fit); !taken {
			from.Tell(&wire.Frame{Kind: wire.Busy, Ref: -f.Ref})
		}
	}
}

// requestOf says what the call in an Offer, Want or Start frame needs.
func requestOf(f *wire.Frame, fit *fit) sched.Request {
	request := fit.request
	request.Ancestors, request.Share = f.Ancestors, f.Steering.Share
	return request
}

// serveRequest starts or claims a call for an offer or a want, and reports
// whether there was a permit for that.
func (w *Worker) serveRequest(now time.Duration, from *peer.Remote, f *wire.Frame, fit *fit) bool {
	if w.closed {
		return false
	}
	key := wantKey{caller: from, ref: f.Ref, idempotent: fit.idempotent, resumable: fit.resumable}
	if f.Kind == wire.Want {
		return w.slots.Want(now, key, requestOf(f, fit), f.Waiting, f.Age)
	}
	permit := w.slots.Take(now, requestOf(f, fit))
	switch {
	case permit == nil:
		return false
	case fit.idempotent && f.Call.ID != "":
		w.startLive(now, from, f, fit, permit)
	default:
		w.claim(key, w.slots.Hold(now, permit))
	}
	return true
}

func (w *Worker) serveStart(now time.Duration, from *peer.Remote, f *wire.Frame, fit *fit) {
	var permit *sched.Permit
	switch {
	case fit.err != nil || w.closed:
	case f.Token != 0:
		permit = w.slots.Redeem(now, f.Token, requestOf(f, fit), f.Waiting, f.Age)
	case !fit.resumable && !w.mustBeRouted(from, f, fit): // with no claim, it overtakes nobody
		permit = w.slots.Take(now, requestOf(f, fit))
	}
	if permit == nil {
		w.release(now, f.Token)
		from.Mux.Send(&wire.Frame{Kind: wire.Finish, Ref: -f.Ref, Outcome: wire.Requeue})
		return
	}
	w.startLive(now, from, f, fit, permit)
}

func (w *Worker) claim(key wantKey, token int64) {
	if key.puller != nil {
		key.puller.claimed(token)
		return
	}
	key.caller.Tell(&wire.Frame{Kind: wire.Claim, Ref: -key.ref, Worker: w.number, Token: token, Idempotent: key.idempotent, Resumable: key.resumable})
}

func (w *Worker) release(now time.Duration, token int64) {
	w.slots.Release(now, token)
	w.checkIdle()
}
