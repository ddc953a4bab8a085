// Package connection reaches the parts of a transport.Conn. It is apart from
// backstage because package mesh and its policies must not link NATS.
package connection

import (
	"github.com/actionmesh/actionmesh/internal/backstage/hook"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/peer"
	"github.com/actionmesh/actionmesh/transport"
)

// accessors is implemented in transport/backstage.go.
var accessors = hook.Transport.(interface {
	Bus(*transport.Conn) *bus.Conn
	Peer(*transport.Conn) *peer.Peer
	Jobs(*transport.Conn) *job.Store
})

var (
	// Bus returns the connection to the broker, and the mesh's settings.
	Bus = accessors.Bus
	// Peer returns the carrier of live calls.
	Peer = accessors.Peer
	// Jobs returns the store of durable calls.
	Jobs = accessors.Jobs
)

// History returns the store that says how calls have ended.
func History(conn *transport.Conn) *history.Store { return Peer(conn).History().Store() }
