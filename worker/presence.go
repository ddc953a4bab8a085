package worker

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/route"
	"github.com/actionmesh/actionmesh/internal/wait"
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
	asked       wait.Signal // for an announcement
	unhealthy   bool        // as last logged
}

func (p *presence) init(w *Worker) {
	*p = presence{w: w, subs: map[string][]*nats.Subscription{}, asked: wait.NewSignal()}
}

func (p *presence) open(ctx context.Context) (err error) {
	conn := p.w.bus
	if !p.w.service {
		if p.survey, err = conn.NATS.Subscribe(conn.Namespace.Survey(), p.surveyed); err != nil {
			return mesh.Errorf(mesh.Unavailable, "subscribe to surveys: %w", err)
		}
	}
	if err := p.follow(); err != nil {
		return err
	}
	if err = conn.Confirm(ctx, slices.Concat(slices.Collect(maps.Values(p.subs))...)...); err == nil {
		p.announce(false)
	}
	return err
}

func (p *presence) surveyed(msg *nats.Msg) {
	p.asked.Wake()
	if string(msg.Data) == route.Changed {
		p.w.routesChanged.Wake()
	}
}

// keep maintains the presence until quit is closed, and then ends it.
func (p *presence) keep(quit <-chan struct{}) {
	ticker := time.NewTicker(p.w.bus.Lease / wire.AnnouncementsPerLease)
	defer ticker.Stop()
	for {
		select {
		case <-p.changed:
			if err := p.follow(); err != nil {
				slog.Error("actionmesh: the worker cannot follow its registry", "worker", p.w.id, "error", err)
			}
		case <-p.asked:
		case <-ticker.C:
			p.w.peer.Do(func(time.Duration) { p.w.finished, p.w.tally = p.w.tally, nil })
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
	if nc := p.w.bus.NATS; nc.IsConnected() {
		_ = nc.FlushTimeout(time.Second) // else the announcement expires
	}
}

// follow subscribes to the registry's actions, and to no others.
func (p *presence) follow() error {
	w := p.w
	p.changed = backstage.Changed(w.registry)
	document, _ := w.registry.Describe(mesh.Filter{AllPorts: true}) // fails only for patterns
	encoded, err := json.Marshal(document)
	if err != nil {
		return mesh.Errorf(mesh.Internal, "describe the registry: %w", err)
	}
	p.fingerprint = wire.Fingerprint(encoded)

	served := map[string]bool{"__ping": !w.service}
	for _, name := range w.registry.Names() {
		served[name] = backstage.Runnable(w.registry, name)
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
	namespace := p.w.bus.Namespace
	for subject, group := range map[string]string{namespace.Call(name): wire.QueueGroup, namespace.Want(name): ""} {
		sub, err := p.w.peer.Subscribe(subject, group, (*machine)(p.w))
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

func (p *presence) announce(gone bool) {
	w, conn := p.w, p.w.bus
	if w.service {
		return
	}
	a := wire.Announcement{
		Worker: w.id, Home: conn.Home, Fingerprint: p.fingerprint, Slots: w.config.Slots,
		Gone: gone, Revision: wire.Revision, LeaseMillis: conn.Lease.Milliseconds(),
	}
	if !w.config.LiveOnly {
		a.JobHome = conn.JobHome
	}
	w.peer.Do(func(time.Duration) {
		a.Running, a.Load, a.Draining, a.Finished = w.slots.Used(), w.load(), w.draining, w.finished
		a.Unhealthy, a.Direct = w.reason, w.peer.DirectAddress()
	})
	_ = conn.NATS.Publish(conn.Namespace.Announce(), a.Encode()) // the next one repairs a loss
	p.logHealth(a.Unhealthy)
}

func (p *presence) logHealth(reason string) {
	switch {
	case reason != "" && !p.unhealthy:
		slog.Warn("actionmesh: the worker is unhealthy, and takes no calls", "worker", p.w.id, "reason", reason)
	case reason == "" && p.unhealthy:
		slog.Info("actionmesh: the worker has recovered", "worker", p.w.id)
	}
	p.unhealthy = reason != ""
}
