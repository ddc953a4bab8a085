package mesh

import (
	"cmp"

	"github.com/actionmesh/actionmesh/internal/steer"
)

func steering(edit func(*steer.Options)) CallOption {
	return setting(func(s *settings) { edit(&s.steering) })
}

// WithPriority gives the call a priority from 1, which goes first, to 5. It is 3 by
// default. A waiting call gets no slot that one of a lower number could take.
// Nested calls inherit it.
func WithPriority(priority int) CallOption {
	return steering(func(o *steer.Options) { o.Priority = priority })
}

// WithTenant names whom the call is for. Within a priority, the tenants that have
// calls waiting share the slots' time by their weights. Nested calls inherit it.
func WithTenant(key string) CallOption {
	return steering(func(o *steer.Options) { o.Tenant = key })
}

// WithWeight gives the call's tenant a weight from 1, the default, to 1,000. Give
// all calls of a tenant the same. Nested calls inherit it with the tenant.
func WithWeight(weight int) CallOption {
	return steering(func(o *steer.Options) { o.Weight = weight })
}

// WithAffinity prefers, for all calls with this key, one worker of the action, such
// as the one that has a conversation in its cache. If that worker is full, the call
// waits briefly for it, and then takes any.
func WithAffinity(key string) CallOption {
	return steering(func(o *steer.Options) { o.Affinity = key })
}

// PinVersion lets only workers whose action has this [WithVersion] serve the call,
// whatever the action's route says.
func PinVersion(version string) CallOption {
	return steering(func(o *steer.Options) { o.Version = version })
}

// Priority returns the call's priority, from 1 to 5. See [WithPriority].
func (a *Action) Priority() int { return a.settings.steering.Level() }

// Tenant returns the call's tenant, or "". See [WithTenant].
func (a *Action) Tenant() string { return a.settings.steering.Tenant }

// inheritShare gives a the parts of share that it has not set itself.
func (a *Action) inheritShare(share steer.Share) {
	if share == (steer.Share{}) {
		return
	}
	own := &a.editSettings().steering
	own.Priority = cmp.Or(own.Priority, share.Priority)
	if own.Tenant == "" {
		own.Tenant, own.Weight = share.Tenant, cmp.Or(own.Weight, share.Weight)
	}
}
