package transport

import (
	"github.com/actionmesh/actionmesh/internal/backstage/hook"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/peer"
)

func init() { hook.Transport = accessors{} }

// accessors are what package connection offers, and documents.
type accessors struct{}

func (accessors) Bus(c *Conn) *bus.Conn   { return c.bus }
func (accessors) Peer(c *Conn) *peer.Peer { return c.peer }
func (accessors) Jobs(c *Conn) *job.Store { return c.jobs }
