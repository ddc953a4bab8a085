package dispatcher

import (
	"math/rand/v2"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/roster"
	"github.com/actionmesh/actionmesh/internal/steer"
)

const (
	// hotOffers is how many offers in one tick make a pool put several in a message.
	// Below that rate each picks its own worker, which spreads a burst evenly.
	hotOffers = 256
	// hotKeyBacklog is how many calls wait for their key's worker before further ones
	// take any, since they would not get their turn in time.
	hotKeyBacklog = 10
)

type poolKey struct {
	target target
	shape  string
}

// A pool holds the waiting calls that the same workers could serve, and steers each
// into a group. All of it runs under the peer's lock.
type pool struct {
	d      *Dispatcher
	target target
	shape  []byte // with no pin

	groups map[groupKey]*group
	// plain is the group of calls that are not steered, if there is one.
	plain *group
	// tenants counts the groups of each tenant that has its own.
	tenants map[string]int
	// The offers, and starts with no claim, in this tick and the one before.
	offers, offersBefore int
	vacancies            vacancies
}

// A groupKey tells apart calls that cannot take each other's claims, or that a
// worker must be able to put in another order.
type groupKey struct {
	parent   string
	priority int
	tenant   string
	// shared says that it holds the calls of the tenants that have no group of their own.
	shared bool
	// version is that of a pin or, if routed is set, the route's choice.
	version string
	routed  bool
	// worker is the one that its calls prefer.
	worker roster.Address
}

func (d *Dispatcher) poolOf(c *call) *pool {
	p := d.pools[poolKey{c.target, string(c.shape)}]
	if p == nil {
		p = &pool{d: d, target: c.target, shape: []byte(string(c.shape)), groups: map[groupKey]*group{}}
		d.pools[poolKey{c.target, string(c.shape)}] = p
	}
	return p
}

// roster returns the pool's roster, or nil if nothing has needed one.
func (p *pool) roster() *roster.Roster {
	if p.target.peer != "" {
		return nil
	}
	return p.d.rosters.Find(p.shape)
}

func (p *pool) useRoster(now time.Duration) *roster.Roster {
	return p.d.rosters.Use(now, p.target.action, p.shape)
}

// groupOf steers a call.
func (p *pool) groupOf(now time.Duration, c *call) *group {
	var key groupKey
	if ancestors := backstage.Ancestors(c.action); len(ancestors) > 0 {
		key.parent = ancestors[len(ancestors)-1]
	}
	r := p.roster()
	if key.parent == "" && r == nil && c.steering == (steer.Options{}) && p.plain != nil {
		return p.plain
	}
	key.priority, key.version = c.steering.Priority, c.steering.Version
	if tenant := c.steering.Tenant; tenant == "" || key.parent != "" || p.tenants[tenant] > 0 || len(p.tenants) < limit.Tenants {
		key.tenant = tenant
	} else {
		key.shared = true
	}
	if r != nil {
		p.place(now, c, r, &key)
	}
	if g := p.groups[key]; g != nil {
		return g
	}
	return p.newGroup(c, key)
}

// place picks the call's version by the route, and its worker by its affinity key.
func (p *pool) place(now time.Duration, c *call, r *roster.Roster, key *groupKey) {
	hash := rand.Uint64()
	if c.steering.Affinity != "" {
		hash = steer.Hash(c.steering.Affinity)
	}
	if key.version == "" {
		key.version, key.routed = r.Version(hash), true
	}
	if r.Routed() {
		p.useRoster(now)
	}
	if c.steering.Affinity == "" || c.spilled {
		return
	}
	preferred := r.Preferred(hash, key.version)
	if preferred == nil {
		return
	}
	key.worker = preferred.Address
	c.spillAt = now + preferred.Patience(p.d.config.AffinityWait)
	if g := p.groups[*key]; g != nil && g.waiting(now) >= hotKeyBacklog {
		key.worker = roster.Address{}
	}
}

func (p *pool) newGroup(c *call, key groupKey) *group {
	g := newGroup(p, key, backstage.Ancestors(c.action))
	p.groups[key] = g
	if key == (groupKey{}) {
		p.plain = g
	}
	if key.tenant != "" && key.parent == "" {
		if p.tenants == nil {
			p.tenants = map[string]int{}
		}
		p.tenants[key.tenant]++
	}
	return g
}

func (p *pool) dropGroup(g *group) {
	delete(p.groups, g.groupKey)
	if g == p.plain {
		p.plain = nil
	}
	if g.tenant != "" && g.parent == "" {
		p.tenants[g.tenant]--
		if p.tenants[g.tenant] == 0 {
			delete(p.tenants, g.tenant)
		}
	}
}

// tick reports whether the pool is still in use.
func (p *pool) tick(now time.Duration) bool {
	p.offersBefore, p.offers = p.offers, 0
	for _, g := range p.groups {
		g.tick(now)
		// The plain group is kept while calls come, which spares each the making of one.
		if g.waitlist.Empty() && (g != p.plain || p.offersBefore == 0) {
			p.dropGroup(g)
		}
	}
	return len(p.groups) > 0 || p.offersBefore > 0 || now < p.vacancies.crowdedUntil
}
