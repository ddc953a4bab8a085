package door

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestOriginsAndHostsAreChecked(t *testing.T) {
	const loopback, outside = "127.0.0.1", "192.0.2.1" // only labels of requests in memory
	app, keyed := Config{Origins: []string{"HTTPS://App.example/"}}, Config{APIKeys: []APIKey{{Name: "ann", Key: "k"}}}
	for name, c := range map[string]struct {
		cfg                          Config
		local, host, origin, refusal string
	}{
		"no page":                      {local: loopback, host: "localhost:8080"},
		"the gateway's own page":       {local: loopback, host: "[::1]:8080", origin: "http://[::1]:8080"},
		"a page on another port":       {local: loopback, host: "localhost:8080", origin: "http://localhost:3000", refusal: "allowed origins"},
		"a sandboxed page":             {local: loopback, host: "localhost", origin: "null", refusal: "allowed origins"},
		"an allowed page":              {cfg: app, local: loopback, host: "localhost", origin: "https://app.example"},
		"the host of an allowed page":  {cfg: app, local: loopback, host: "app.example"},
		"a rebound name":               {local: loopback, host: "other.example", origin: "http://other.example", refusal: "neither loopback"},
		"the network":                  {local: outside, host: "mesh.example", refusal: "only on loopback"},
		"the network, when allowed":    {cfg: Config{AllowUnauthenticated: true}, local: outside, host: "mesh.example"},
		"the network, with keys":       {cfg: keyed, local: outside, host: "mesh.example"},
		"another page, even with keys": {cfg: keyed, local: outside, host: "mesh.example", origin: "https://other.example", refusal: "allowed origins"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.local)})
			r := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.host+"/", nil)
			r.Header.Set("Origin", c.origin)
			err := offlineCore(t, c.cfg).checkOrigin(r)
			if c.refusal == "" {
				check.OK(t, err)
			} else {
				check.Refused(t, err, mesh.PermissionDenied, c.refusal)
			}
		})
	}
}

func TestAnAllowedOriginIsASchemeAndAHost(t *testing.T) {
	for _, origin := range []string{"*", "app.example", "https://*.example", "https://app.example/page", "https://ann@app.example"} {
		_, err := canonicalOrigins([]string{origin})
		check.Refused(t, err, mesh.InvalidArgument, origin)
	}
}

func TestAPreflightNeedsNoCredential(t *testing.T) {
	core := offlineCore(t, Config{Origins: []string{"https://app.example"}, APIKeys: []APIKey{{Name: "ann", Key: "k"}}})
	core.Handle("/", noContent)
	for origin, allowed := range map[string]string{"https://app.example": "POST", "https://other.example": ""} {
		r, w := httptest.NewRequest(http.MethodOptions, "/", nil), httptest.NewRecorder()
		r.Header.Set("Origin", origin)
		r.Header.Set("Access-Control-Request-Method", "POST")
		core.ServeHTTP(w, r)
		check.Equal(t, w.Header().Get("Access-Control-Allow-Methods"), allowed)
		check.Equal(t, w.Code == http.StatusNoContent, allowed != "")
	}
}
