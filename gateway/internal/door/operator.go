package door

import "slices"

// OperatorScope lets a caller see and cancel the calls of others in the console.
const OperatorScope = "mesh:operator"

// IsOperator reports whether the caller has [OperatorScope], or is the one
// caller of a gateway that answers only on loopback.
func (c *Caller) IsOperator() bool {
	return slices.Contains(c.Identity.Scopes, OperatorScope) || !c.core.Authenticates() && !c.core.AllowUnauthenticated
}

// As returns an operator as the owner of another's durable calls, with its own
// rights to actions. Any other caller stays itself.
func (c *Caller) As(owner string) *Caller {
	if !c.IsOperator() {
		return c
	}
	return &Caller{Identity: c.Identity, Owner: owner, core: c.core}
}
