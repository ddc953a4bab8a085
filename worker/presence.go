package worker

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// announceGap is the least time between announcements, however many surveys and
// changes there are.
const announceGap = 20 * time.Millisecond

// presence is how the mesh finds a worker: its subscriptions, which follow the
// registry, and its announcements.
type presence struct {
	w           *Worker
	subs        map[string][]*nats.Subscription // by action
	survey      *nats.Subscription
	fingerprint string
	changed     <-chan struct{}
	asked       chan struct{}
}

func (p *presence) init(w *Worker) {
	*p = presence{w: w, subs: map[string][]*nats.Subscription{}, asked: make(chan struct{}, 1)}
}

func (p *presence) open(ctx context.Context) (err error) {
	peer := p.w.peer
	if !p.w.catalog.Service {
		if p.survey, err = peer.NATS.Subscribe(peer.Namespace.Survey(), func(*nats.Msg) { p.announceSoon() }); err != nil {
			return mesh.Errorf(mesh.Unavailable, "subscribe to surveys: %w", err)
		}
	}
	if err := p.follow(); err != nil {
		return err
	}
	if err = peer.Confirm(ctx, slices.Concat(slices.Collect(maps.Values(p.subs))...)...); err == nil {
		p.announce(false)
	}
	return err
}

// keep maintains the presence until quit is closed, and then ends it.
func (p *presence) keep(quit <-chan struct{}) {
	ticker := time.NewTicker(p.w.peer.Lease / wire.AnnouncementsPerLease)
	defer ticker.Stop()
	for {
		select {
		case <-p.changed:
			if err := p.follow(); err != nil {
				slog.Error("actionmesh: the worker cannot follow its registry", "worker", p.w.id, "error", err)
			}
		case <-p.asked:
		case <-ticker.C:
			p.w.peer.Lock()
			p.w.finished, p.w.tally = p.w.tally, nil
			p.w.peer.Unlock()
		case <-quit:
			p.end()
			return
		}
		p.announce(false)
		select {
		case <-time.After(announceGap):
		case <-quit:
		}
	}
}

func (p *presence) end() {
	for name := range p.subs {
		p.drop(name)
	}
	if p.survey != nil {
		_ = p.survey.Unsubscribe() // fails only on a closed connection
	}
	p.announce(true)
	if nc := p.w.peer.NATS; nc.IsConnected() {
		_ = nc.FlushTimeout(time.Second) // else the announcement expires
	}
}

// follow subscribes to the registry's actions, and to no others.
func (p *presence) follow() error {
	w := p.w
	p.changed = w.catalog.Changed()
	document, _ := w.registry.Describe(mesh.Filter{AllPorts: true}) // fails only for patterns
	encoded, err := json.Marshal(document)
	if err != nil {
		return mesh.Errorf(mesh.Internal, "describe the registry: %w", err)
	}
	p.fingerprint = wire.Fingerprint(encoded)

	served := map[string]bool{"__ping": !w.catalog.Service}
	for _, name := range w.registry.Names() {
		served[name] = w.catalog.Runnable(name)
	}
	for name := range p.subs {
		if !served[name] {
			p.drop(name)
		}
	}
	for name, runnable := range served {
		if runnable && p.subs[name] == nil {
			if err := p.add(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *presence) add(name string) error {
	peer := p.w.peer
	for subject, group := range map[string]string{peer.Namespace.Call(name): wire.QueueGroup, peer.Namespace.Want(name): ""} {
		sub, err := peer.Subscribe(subject, group, (*machine)(p.w))
		if err != nil {
			return err
		}
		p.subs[name] = append(p.subs[name], sub)
	}
	return nil
}

func (p *presence) drop(name string) {
	for _, sub := range p.subs[name] {
		p.w.peer.Unsubscribe(sub)
	}
	delete(p.subs, name)
}

func (p *presence) announceSoon() {
	select {
	case p.asked <- struct{}{}:
	default:
	}
}

func (p *presence) announce(gone bool) {
	w, peer := p.w, p.w.peer
	if w.catalog.Service {
		return
	}
	a := wire.Announcement{
		Worker: w.id, Home: peer.Home, Fingerprint: p.fingerprint, Slots: w.config.Slots, Load: map[string]int{},
		Gone: gone, LeaseMillis: peer.Lease.Milliseconds(),
	}
	if !w.config.LiveOnly {
		a.JobHome = peer.JobHome
	}
	peer.Lock()
	a.Running, a.Draining, a.Finished = w.slots.Used(), w.draining, w.finished
	for r := range w.runs {
		if name := r.action.Name(); !naming.Reserved(name) && (a.Load[name] > 0 || len(a.Load) < wire.AnnouncedActions) {
			a.Load[name]++
		}
	}
	peer.Unlock()
	_ = peer.NATS.Publish(peer.Namespace.Announce(), a.Encode()) // the next one repairs a loss
}
