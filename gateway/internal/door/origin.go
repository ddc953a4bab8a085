package door

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

func canonicalOrigins(origins []string) ([]string, error) {
	canonical := make([]string, len(origins))
	for i, origin := range origins {
		canonical[i] = strings.ToLower(strings.TrimSuffix(origin, "/"))
		if u, err := url.Parse(canonical[i]); err != nil || u.Host == "" || strings.Contains(u.Host, "*") || canonical[i] != u.Scheme+"://"+u.Host {
			return nil, Refuse(mesh.InvalidArgument, "the origin %q is not SCHEME://HOST or SCHEME://HOST:PORT", origin)
		}
	}
	return canonical, nil
}

// checkOrigin refuses requests that a page of another site makes through its
// visitor's browser, and those that reach an open gateway from the network.
func (c *Core) checkOrigin(r *http.Request) error {
	local, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	switch origin := r.Header.Get("Origin"); {
	case origin != "" && !sameHost(origin, r.Host) && !slices.Contains(c.Origins, origin):
		return Refuse(mesh.PermissionDenied, "the origin %.140q is not among the gateway's allowed origins", origin)
	case !overTCP || c.Authenticates(): // a page has no credential
	case local.IP.IsLoopback() && !c.knowsHost(r.Host): // a name that has been rebound to loopback
		return Refuse(mesh.PermissionDenied, "the host %.140q is neither loopback nor that of an allowed origin", r.Host)
	case !local.IP.IsLoopback() && !c.AllowUnauthenticated:
		return Refuse(mesh.PermissionDenied, "the gateway accepts no credentials, so it answers only on loopback")
	}
	return nil
}

func sameHost(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && strings.EqualFold(u.Host, host)
}

func (c *Core) knowsHost(host string) bool {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	ip := net.ParseIP(name)
	return name == "localhost" || ip.IsLoopback() || ip.IsUnspecified() ||
		slices.ContainsFunc(c.Origins, func(origin string) bool { return sameHost(origin, host) })
}

// shareWithOrigin lets a page of an allowed origin read the answer, and reports
// whether the request was a preflight, which it has then answered.
func (c *Core) shareWithOrigin(w http.ResponseWriter, r *http.Request) (answered bool) {
	origin, header := r.Header.Get("Origin"), w.Header()
	header.Add("Vary", "Origin")
	if !slices.Contains(c.Origins, origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "*")
	method := r.Header.Get("Access-Control-Request-Method")
	if r.Method != http.MethodOptions || method == "" {
		return false
	}
	header.Set("Access-Control-Allow-Methods", method)
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return true
}
