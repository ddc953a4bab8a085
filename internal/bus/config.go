package bus

import (
	"cmp"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// minLease keeps ticks, a fortieth of a lease, above the timers' resolution.
const minLease = 200 * time.Millisecond

// A Config is a transport.Config, which documents the fields.
type Config struct {
	Namespace        wire.Namespace
	ID, Home, Domain string
	Lease            time.Duration
	FileStorage      bool
	Replicas         int
	StreamBytes      int64
	JobDomain        string
	JobBytes         int64
	Retention        time.Duration
	MemoryBytes      int64
	DisableHistory   bool
	Direct           string
	// JobHome names the store of durable calls. It is derived.
	JobHome string
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// complete fills in the defaults and checks the result.
func (c *Config) complete(nc *nats.Conn) error {
	place := cmp.Or(c.Domain, nc.ConnectedDomain(), nc.ConnectedClusterName(), "local")
	c.Namespace = cmp.Or(c.Namespace, "am")
	c.ID = cmp.Or(c.ID, strings.ToLower(rand.Text()[:16]))
	c.Home = cmp.Or(c.Home, notInName.ReplaceAllString(place, "_"))
	c.JobDomain, c.Retention = cmp.Or(c.JobDomain, c.Domain), cmp.Or(c.Retention, limit.Retention)
	c.JobHome = notInName.ReplaceAllString(cmp.Or(c.JobDomain, nc.ConnectedDomain(), "main"), "_")
	c.MemoryBytes = cmp.Or(c.MemoryBytes, limit.StreamMemory)
	c.Lease = cmp.Or(c.Lease, limit.Lease)
	err := errors.Join(naming.Check("namespace", string(c.Namespace)),
		naming.Check("peer id", c.ID), naming.Check("home", c.Home))
	switch {
	case err != nil:
		return mesh.Errorf(mesh.InvalidArgument, "%w", err)
	case c.Lease < minLease:
		return mesh.Errorf(mesh.InvalidArgument, "the lease %v is under the minimum of %v", c.Lease, minLease)
	case c.Replicas < 0 || c.StreamBytes < 0 || c.JobBytes < 0 || c.MemoryBytes < 0 || c.Retention < 0:
		return mesh.Errorf(mesh.InvalidArgument, "replicas, sizes and the retention cannot be negative")
	case nc.MaxPayload() < limit.MinPayload:
		return mesh.Errorf(mesh.FailedPrecondition,
			"the broker's max_payload is %d bytes; raise it to at least %d", nc.MaxPayload(), limit.MinPayload)
	}
	return nil
}
