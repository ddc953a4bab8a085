package door

import (
	"context"
	"slices"
)

// operatorScope lets a caller see, answer and cancel the calls of others.
const operatorScope = "mesh:operator"

// IsOperator reports whether the caller has [operatorScope], or is the one
// caller of a gateway that answers only on loopback.
func (c *Caller) IsOperator() bool {
	return slices.Contains(c.Identity.Scopes, operatorScope) || !c.core.Authenticates() && !c.core.AllowUnauthenticated
}

// AsOwnerOf returns an operator as the owner of the durable call with that id, if there is
// one, with its own rights to actions. Any other caller stays itself.
func (c *Caller) AsOwnerOf(ctx context.Context, id string) *Caller {
	if !c.IsOperator() {
		return c
	}
	status, err := c.core.Dispatcher.Status(ctx, id)
	if err != nil {
		return c
	}
	return &Caller{Identity: c.Identity, Owner: status.Owner, core: c.core}
}
