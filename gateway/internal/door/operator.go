package door

import (
	"context"
	"slices"
)

// OperatorScope lets a caller see and cancel the calls of others in the console.
const OperatorScope = "mesh:operator"

// IsOperator reports whether the caller has [OperatorScope], or is the one
// caller of a gateway that answers only on loopback.
func (c *Caller) IsOperator() bool {
	return slices.Contains(c.Identity.Scopes, OperatorScope) || !c.core.Authenticates() && !c.core.AllowUnauthenticated
}

// AsOwnerOf is [Caller.As] for the owner of the durable call with that id, if there is one.
func (c *Caller) AsOwnerOf(ctx context.Context, id string) *Caller {
	if !c.IsOperator() {
		return c
	}
	status, err := c.core.Dispatcher.Status(ctx, id)
	if err != nil {
		return c
	}
	return c.As(status.Owner)
}

// As returns an operator as the owner of another's durable calls, with its own
// rights to actions. Any other caller stays itself.
func (c *Caller) As(owner string) *Caller {
	if !c.IsOperator() {
		return c
	}
	return &Caller{Identity: c.Identity, Owner: owner, core: c.core}
}
