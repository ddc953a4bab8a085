package dispatcher

import "github.com/actionmesh/actionmesh/internal/steer"

// turnCost is what one call of weight 1 moves its tenant back by.
const turnCost = 1 << 20

// turns orders the calls of the tenants that share a group, so that each gets
// calls in proportion to its weight, however many it has waiting.
type turns struct {
	tenants map[string]turn
	// now is the rank of the last call that got a worker. A tenant with none waiting
	// begins there.
	now int64
	// weight adds up those of the tenants, and is the group's own at the workers.
	weight int
}

// A turn is a tenant that has calls in the group.
type turn struct {
	calls, weight int
	last          int64 // the rank of the latest
}

// join returns the rank of a call.
func (t *turns) join(share steer.Share) int64 {
	if t.tenants == nil {
		t.tenants = map[string]turn{}
	}
	tenant, known := t.tenants[share.Tenant]
	if !known {
		tenant.weight = share.Parts()
		t.weight += tenant.weight
	}
	tenant.calls++
	tenant.last = max(tenant.last, t.now) + int64(turnCost/tenant.weight)
	t.tenants[share.Tenant] = tenant
	return tenant.last
}

func (t *turns) leave(name string) {
	tenant := t.tenants[name]
	tenant.calls--
	if tenant.calls > 0 {
		t.tenants[name] = tenant
		return
	}
	t.weight -= tenant.weight
	delete(t.tenants, name)
}
