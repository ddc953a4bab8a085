package door

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/auth"
)

// TokenKey is the query key with which a link carries a token.
const TokenKey = "token"

// A Handler answers an authenticated request. If it returns an error, it has
// written nothing, and the error is the answer.
type Handler func(w http.ResponseWriter, r *http.Request, caller *Caller) error

// Handle declares a route, with a pattern of [http.ServeMux], for authenticated callers.
func (c *Core) Handle(pattern string, handler Handler) { c.handle(pattern, handler, c.callerInHeaders) }

// HandleLink is [Core.Handle] for a GET route that a page opens by its URL alone, as
// an EventSource does. It also takes a token of the mesh under the query key [TokenKey].
func (c *Core) HandleLink(pattern string, handler Handler) {
	c.handle(pattern, handler, c.callerInLink)
}

func (c *Core) callerInHeaders(r *http.Request) (*Caller, error) {
	return c.Authenticate(r.Context(), Credential(r.Header.Get))
}

// callerInLink takes no API key and no JWT from a query. Proxies and browsers keep
// URLs, and only a token can be minted for one call and a few minutes.
func (c *Core) callerInLink(r *http.Request) (*Caller, error) {
	query := r.URL.Query()
	if !query.Has(TokenKey) || !c.Authenticates() || Credential(r.Header.Get) != "" {
		return c.callerInHeaders(r)
	}
	token, err := auth.ParseToken(query.Get(TokenKey))
	if err != nil {
		return nil, Refuse(mesh.Unauthenticated, "the query key %q takes only a token of the mesh; send an API key or a JWT in a header", TokenKey)
	}
	if c.Tokens == nil {
		return nil, Refuse(mesh.Unauthenticated, "the gateway trusts no key that signs tokens")
	}
	return c.tokenCaller(token)
}

func (c *Core) handle(pattern string, handler Handler, authenticate func(*http.Request) (*Caller, error)) {
	c.routes = append(c.routes, pattern)
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, err := authenticate(r)
		if err == nil {
			err = caller.serve(w, r, handler)
		} else if c.JWT != nil {
			w.Header().Set("WWW-Authenticate", c.challenge(r))
		}
		if err != nil {
			c.writeError(w, r, err)
		}
	})
}

func (c *Caller) serve(w http.ResponseWriter, r *http.Request, handler Handler) error {
	ctx, release, err := c.Admit(r.Context())
	if err != nil {
		return err
	}
	defer release()
	if x, ok := w.(*watched); ok {
		x.memory = MemoryOf(ctx)
	}
	return handler(w, r.WithContext(ctx), c)
}

// HandlePublic declares a route that needs no credential. The checks of origin,
// host and limits still apply.
func (c *Core) HandlePublic(pattern string, handler http.Handler) {
	c.routes = append(c.routes, pattern+" (public)")
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			w.Header().Set("Connection", "close") // or the server would wait for the body before it answers
		}
		handler.ServeHTTP(w, r)
	})
}

// Routes returns the patterns that the doors have declared, sorted.
func (c *Core) Routes() []string { return slices.Sorted(slices.Values(c.routes)) }

// Credential returns the credential in the headers that get reads, or "".
func Credential(get func(name string) string) string {
	if scheme, token, _ := strings.Cut(get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	if key := get("X-Api-Key"); key != "" {
		return key
	}
	return get(auth.Header)
}

var tracing = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// WithTrace returns ctx with the W3C trace context and baggage in headers.
func WithTrace(ctx context.Context, headers http.Header) context.Context {
	return tracing.Extract(ctx, propagation.HeaderCarrier(headers))
}

// ServeHTTP guards a request, and routes it.
func (c *Core) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := c.checkOrigin(r); err != nil {
		c.writeError(w, r, err)
		return
	}
	if c.shareWithOrigin(w, r) {
		return
	}
	if r.Method != http.MethodGet {
		defer c.Hold()()
	}
	ctx, release, err := c.Admit(WithTrace(r.Context(), r.Header))
	if err != nil {
		w.Header().Set("Connection", "close")
		c.writeError(w, r, err)
		return
	}
	defer release()
	watched := watch(w, r.WithContext(ctx), c.Limits.Idle)
	defer watched.finish()
	c.mux.ServeHTTP(watched, watched.request)
}

// BaseURL returns the gateway's address as the client of r sees it, with the
// prefix under which the gateway is mounted and no slash at the end.
func BaseURL(r *http.Request) string {
	base := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		base.Scheme = "https"
	}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil && strings.HasSuffix(sent.Path, r.URL.Path) {
		base.Path = strings.TrimSuffix(sent.Path, r.URL.Path)
	}
	return base.String()
}

// singleKeys are the query keys that take one value.
var singleKeys = []string{
	"action", "after", "at", "backoff", "download", "format", "limit", "needs_signal", "parent", "retries", "state", "timeout", TokenKey, "upload", "wait",
}

// QueryOf returns the query of r, which may have only the known keys. One that
// ends in a dot is a prefix.
func QueryOf(r *http.Request, known ...string) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, Refuse(mesh.InvalidArgument, "the query is malformed: %.200v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		if prefix, _, dotted := strings.Cut(key, "."); !slices.Contains(known, key) && (!dotted || !slices.Contains(known, prefix+".")) {
			return nil, Refuse(mesh.InvalidArgument, "the query key %.140q is unknown; this route takes %s",
				key, strings.ReplaceAll(strings.Join(known, ", "), ".", ".NAME"))
		} else if len(query[key]) > 1 && slices.Contains(singleKeys, key) {
			return nil, Refuse(mesh.InvalidArgument, "the query key %q takes one value", key)
		}
	}
	return query, nil
}
