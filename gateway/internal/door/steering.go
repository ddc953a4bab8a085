package door

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// The headers by which a client steers a call. They do not reach its handler.
const (
	priorityHeader = "actionmesh-priority"
	tenantHeader   = "actionmesh-tenant"
	AffinityHeader = "actionmesh-affinity"
	VersionHeader  = "actionmesh-version"
	// WaitHeader makes a live call wait for a worker.
	WaitHeader = "actionmesh-wait"
)

var steeringHeaders = []string{priorityHeader, tenantHeader, AffinityHeader, VersionHeader, WaitHeader}

// Tenant returns the tenant of the caller's calls, unless they name another. It is
// empty on a gateway that accepts no credentials.
func (c *Caller) Tenant() string {
	if (steer.Options{Share: steer.Share{Tenant: c.Identity.Subject}}).Check() != nil {
		return "#" + strconv.FormatUint(steer.Hash(c.Identity.Subject), 16)
	}
	return c.Identity.Subject
}

// steer turns the steering headers of a into its options, within the caller's rights.
func (c *Caller) steer(a *mesh.Action) error {
	options, err := takeSteering(a)
	if err == nil && c.Identity.Subject != "" {
		options.Share, err = c.share(options.Share)
	}
	if err != nil {
		return err
	}
	if err := options.Check(); err != nil {
		return Refuse(mesh.InvalidArgument, "%v", err)
	}
	if options != (steer.Options{}) {
		backstage.SetSteering(a, options)
	}
	return nil
}

func takeSteering(a *mesh.Action) (options steer.Options, err error) {
	take := func(name string) string {
		value, given := a.Header(name)
		if given {
			a.RemoveHeader(name)
		}
		return strings.TrimSpace(value)
	}
	options = backstage.Steering(a)
	if len(backstage.Headers(a)) == 0 {
		return options, nil
	}
	options.Tenant = cmp.Or(take(tenantHeader), options.Tenant)
	options.Affinity = cmp.Or(take(AffinityHeader), options.Affinity)
	options.Version = cmp.Or(take(VersionHeader), options.Version)
	if text := take(priorityHeader); text != "" {
		if options.Priority, err = strconv.Atoi(text); err != nil || options.Priority == 0 {
			return options, Refuse(mesh.InvalidArgument, "the header Actionmesh-Priority is %.40q; want 1, which goes first, to 5", text)
		}
	}
	waits, err := strconv.ParseBool(cmp.Or(take(WaitHeader), "false"))
	if err != nil {
		return options, Refuse(mesh.InvalidArgument, "the header Actionmesh-Wait must be true or false")
	}
	if waits {
		backstage.SetWaitsForWorker(a)
	}
	return options, nil
}

// share completes what a call asks for from the caller's credential, or refuses it.
func (c *Caller) share(asked steer.Share) (steer.Share, error) {
	id := &c.Identity
	most := cmp.Or(id.Priority, steer.Default)
	if asked.Priority > 0 && asked.Priority < most {
		return asked, Refuse(mesh.PermissionDenied, "the credential of %q allows priorities from %d, not %d", id.Subject, most, asked.Priority)
	}
	if asked.Priority == 0 && most > steer.Default {
		asked.Priority = most
	}
	own, others := c.Tenant(), auth.Identity{Actions: id.Tenants}
	if asked.Tenant != "" && asked.Tenant != own && others.Allows(&mesh.Schema{Name: asked.Tenant}) != nil {
		return asked, Refuse(mesh.PermissionDenied, `the credential of %q may not name the tenant %.140q; add it to its "tenants"`, id.Subject, asked.Tenant)
	}
	asked.Tenant, asked.Weight = cmp.Or(asked.Tenant, own), id.Weight
	return asked, nil
}

// keepPlain takes the caller's own tenant off a durable call that uses no other
// steering, unless a worker is known to read tenants' queues. One of an older release
// would never see the call.
func (c *Caller) keepPlain(a *mesh.Action) {
	options := backstage.Steering(a)
	entry := c.core.catalogue.known(a.Name())
	if options.Tenant != "" && options.Tenant == c.Tenant() && options.Level() == steer.Default && options.Version == "" && (entry == nil || !entry.steers) {
		options.Tenant, options.Weight = "", 0
		backstage.SetSteering(a, options)
	}
}
