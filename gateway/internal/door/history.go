package door

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/inspect"
	"github.com/actionmesh/actionmesh/mesh"
)

// Find is [Caller.Status] for any of the caller's calls, live ones too.
func (c *Caller) Find(ctx context.Context, id string) (dispatcher.Status, error) {
	status, err := c.Status(ctx, id)
	if mesh.CodeOf(err) != mesh.NotFound {
		return status, err
	}
	status, err = c.core.Dispatcher.Find(inspect.AsOwner(ctx, c.liveOwner()), id)
	if err == nil && (!status.Live || c.AllowsName(status.Action) != nil) {
		return dispatcher.Status{}, history.NoCall(id)
	}
	return status, ended(ctx, err)
}

// CancelAny is [Caller.Cancel] for any of the caller's calls, live ones too.
func (c *Caller) CancelAny(ctx context.Context, id string) (dispatcher.Status, error) {
	status, err := c.Find(ctx, id)
	if err != nil || status.Live && status.State.Final() {
		return status, err
	}
	return c.core.Dispatcher.Cancel(inspect.AsOwner(ctx, c.liveOwner()), id)
}

// liveOwner returns whose live calls the caller has. An operator has everybody's, since
// those that no gateway has made have no owner.
func (c *Caller) liveOwner() string {
	if c.IsOperator() {
		return ""
	}
	return c.Owner
}

// Refused records that a call of the action has failed before it was made, unless err is
// nil, and returns err. action is empty if the client has named none that there is.
func (c *Caller) Refused(ctx context.Context, action string, err error) error {
	if err != nil {
		call := history.Record{ID: strings.ToLower(rand.Text()), Action: action, Caller: c.core.Conn.ID(), Owner: c.Owner, Tenant: c.Tenant()}
		connection.Peer(c.core.Conn).History().Add(ctx, &call, err)
	}
	return err
}
