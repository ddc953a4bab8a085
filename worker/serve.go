package worker

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/claim"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/internal/wire"
)

// A wantKey identifies a caller's offer or want, and how to answer it.
type wantKey struct {
	caller     *peer.Remote
	ref        int64
	idempotent bool
	// puller is set, and nothing else, for the want of a durable queue.
	puller *puller
}

// Serve implements peer.Server.
func (m *machine) Serve(now time.Duration, from *peer.Remote, f *wire.Frame) {
	w := (*Worker)(m)
	if f.Kind == wire.Release {
		w.slots.Release(now, f.Token)
		w.checkIdle()
		return
	}
	fit := w.fit(f.Shape)
	request := claim.Request{Ancestors: f.Ancestors, Spare: fit.spare}
	key := wantKey{caller: from, ref: f.Ref, idempotent: fit.idempotent}
	switch {
	case f.Kind == wire.Start:
		w.serveStart(now, from, f, fit, request)
	case fit.err != nil:
		from.Tell(&wire.Frame{Kind: wire.Unfit, Ref: -f.Ref, Status: peer.StatusOf(fit.err)})
	case w.closed,
		f.Kind == wire.Want && !w.slots.Want(now, key, request, f.Waiting, f.Age),
		f.Kind == wire.Offer && !w.serveOffer(now, key, f, fit, request):
		from.Tell(&wire.Frame{Kind: wire.Busy, Ref: -f.Ref})
	}
}

// serveOffer starts or claims a call, and reports whether there was a seat.
func (w *Worker) serveOffer(now time.Duration, key wantKey, f *wire.Frame, fit *fit, request claim.Request) bool {
	seat := w.slots.Take(request)
	switch {
	case seat == nil:
		return false
	case fit.idempotent && f.Call.ID != "":
		w.start(now, key.caller, f, fit, seat)
	default:
		w.claim(key, w.slots.Hold(now, seat))
	}
	return true
}

func (w *Worker) serveStart(now time.Duration, from *peer.Remote, f *wire.Frame, fit *fit, request claim.Request) {
	if fit.err != nil || w.closed {
		w.slots.Release(now, f.Token)
	} else if seat := w.slots.Redeem(now, f.Token, request, f.Waiting, f.Age); seat != nil {
		w.start(now, from, f, fit, seat)
		return
	}
	from.Send(&wire.Frame{Kind: wire.Finish, Ref: -f.Ref, Outcome: wire.Requeue})
}

func (w *Worker) claim(key wantKey, token int64) {
	if key.puller != nil {
		key.puller.claimed(token)
		return
	}
	key.caller.Tell(&wire.Frame{Kind: wire.Claim, Ref: -key.ref, Worker: w.number, Token: token, Idempotent: key.idempotent})
}
