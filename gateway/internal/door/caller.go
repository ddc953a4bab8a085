package door

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/stdheader"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

const (
	ownerLimit = 256
	// A token that the gateway signs is used for tokenUse, and then lasts as long
	// as a durable call is kept by default.
	tokenUse  = time.Hour
	tokenLife = tokenUse + limit.Retention
)

// A Caller is an authenticated client. It may be shared: do not change it.
type Caller struct {
	// Identity is who the caller is and what it may do. The subject is empty on a
	// gateway that accepts no credentials. A zero Expires is never.
	Identity auth.Identity
	// Owner marks the caller's durable calls and sessions. It is never empty.
	Owner string

	core     *Core
	headers  map[string]string
	maxOpen  int  // 0 is the default share
	ownToken bool // the caller brought token
	// unverified says that only workers check the token.
	unverified bool

	mu     sync.Mutex
	token  auth.Token
	signed time.Time
}

func (c *Core) newCaller(kind string, identity auth.Identity) *Caller {
	if identity.Actions == nil {
		identity.Actions = []string{"*"}
	}
	owner := kind + ":" + identity.Subject
	if len(owner) > ownerLimit {
		owner = fmt.Sprintf("%s#%x", kind, sha256.Sum256([]byte(identity.Subject)))
	}
	return &Caller{Identity: identity, Owner: owner, core: c}
}

// LocalCaller returns the user of this process, who has the broker's credentials.
// Each of its calls gets headers, which have names in lower case.
func (c *Core) LocalCaller(headers map[string]string) *Caller {
	caller := &Caller{Identity: c.keys.anonymous.Identity, Owner: c.keys.anonymous.Owner, core: c, headers: headers}
	if token, given := headers[auth.Header]; given {
		caller.Owner, caller.unverified = fmt.Sprintf("token#%x", sha256.Sum256([]byte(token))), true
	}
	return caller
}

// Allows returns nil if the caller may call the action. One that is outside the
// caller's patterns is NOT_FOUND, and one whose scopes it lacks PERMISSION_DENIED.
func (c *Caller) Allows(schema *mesh.Schema) error {
	switch id := &c.Identity; {
	case c.Current() != nil:
		return c.Current()
	case c.unverified:
		return nil
	case !c.knowsOf(schema.Name):
		return noAction(schema.Name, nil)
	case id.Subject == "" && len(schema.Scopes) > 0:
		return Refuse(mesh.PermissionDenied, "action %q needs the scope %q, and the gateway accepts no credentials", schema.Name, schema.Scopes[0])
	default:
		return id.Allows(schema)
	}
}

// AllowsName is [Caller.Allows] for an action that need not have a worker just now.
func (c *Caller) AllowsName(action string) error {
	if entry := c.core.catalogue.known(action); entry != nil {
		return c.Allows(entry.Schema)
	}
	if naming.Reserved(action) {
		return noAction(action, nil)
	}
	return c.Allows(&mesh.Schema{Name: action})
}

// Current returns nil unless the caller's credential has expired.
func (c *Caller) Current() error {
	if expires := c.Identity.Expires; !expires.IsZero() && time.Now().After(expires) {
		return Refuse(mesh.Unauthenticated, "the credential has expired")
	}
	return nil
}

func (c *Caller) knowsOf(action string) bool {
	return c.Identity.Allows(&mesh.Schema{Name: action}) == nil
}

// Vouch checks that the caller may make the call a, which has not started, and
// replaces its identity headers with the caller's own, and steers it. [Caller.Start],
// [Caller.Run] and [Caller.Submit] do this themselves.
func (c *Caller) Vouch(a *mesh.Action) error {
	backstage.SetClient(a, c.Owner)
	return c.Refused(context.Background(), a.Name(), c.vouch(a))
}

func (c *Caller) vouch(a *mesh.Action) error {
	if err := c.Allows(a.Schema()); err != nil {
		return err
	}
	if err := c.steer(a); err != nil {
		return err
	}
	for name := range a.Headers() {
		if c.core.keys.identityHeaders[name] {
			a.RemoveHeader(name)
		}
	}
	for name, value := range c.headers {
		a.SetHeader(name, value)
	}
	if !slices.Contains(c.Identity.Actions, "*") {
		patterns, _ := json.Marshal(c.Identity.Actions) // strings always encode
		a.SetHeader(stdheader.Actions, string(patterns))
	}
	if !c.ownToken && (c.core.SigningKey == nil || c.Identity.Subject == "") {
		if _, given := a.Header(auth.Header); !given && len(a.Schema().Scopes) > 0 {
			return Refuse(mesh.Unauthenticated, "action %q needs scopes, which the gateway can vouch for only with a --signing-key that workers --trust", a.Name())
		}
		return nil
	}
	token, err := c.meshToken()
	if err == nil {
		a.SetHeader(auth.Header, token.Text())
	}
	return err
}

// meshToken is reused, which spares the gateway and the workers a signature per call.
func (c *Caller) meshToken() (auth.Token, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !c.ownToken && now.Sub(c.signed) > tokenUse {
		id := &c.Identity
		token, err := auth.Issue(c.core.SigningKey, auth.Grant{Subject: id.Subject, Actor: "gateway", Actions: id.Actions, Scopes: id.Scopes, Expires: now.Add(tokenLife)})
		if err != nil {
			return token, err
		}
		c.token, c.signed = token, now
	}
	return c.token, nil
}

// Headers picks, from the headers that a client sent, those that go with a call
// of the action: the ones that it declares, the deadline, the allowed tools, the
// steering and the trace context. Credentials never do. HTTP and NATS headers both fit sent.
func Headers(schema *mesh.Schema, sent map[string][]string) map[string]string {
	wanted := map[string]bool{stdheader.Deadline: true, AllowedToolsHeader: true, "x-otel-traceparent": true, "x-otel-tracestate": true, "x-otel-baggage": true}
	for _, name := range steeringHeaders {
		wanted[name] = true
	}
	for _, header := range schema.Headers {
		wanted[header.Name] = header.Name != "authorization" && header.Name != "x-api-key" && header.Name != "cookie"
	}
	picked := map[string]string{}
	for name, values := range sent {
		if name = strings.ToLower(name); wanted[name] {
			picked[name] = strings.Join(values, ",")
		}
	}
	return picked
}

// SetTimeout gives the headers of a call the deadline that is a duration, such as
// "500ms", from now.
func SetTimeout(headers map[string]string, duration string) error {
	timeout, err := time.ParseDuration(duration)
	if err != nil || timeout <= 0 {
		return Refuse(mesh.InvalidArgument, "the timeout is %.40q; want a duration such as 500ms or 2m", duration)
	}
	if _, both := headers[stdheader.Deadline]; both {
		return Refuse(mesh.InvalidArgument, "give a timeout or the header %s, not both", stdheader.Deadline)
	}
	headers[stdheader.Deadline] = strconv.FormatInt(time.Now().Add(timeout).UnixMilli(), 10)
	return nil
}
