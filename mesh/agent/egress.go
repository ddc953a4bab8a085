package agent

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

// An egress is the transport of an agent's HTTP client. Each redirect is another
// round trip, and so is checked like the first.
type egress struct {
	agent   string
	allowed []destination
}

// A destination is one entry of the list. Its host may begin with "*.".
type destination struct{ host, port string }

var (
	hostPattern  = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	defaultPorts = map[string]string{"http": "80", "https": "443"}
)

func newEgress(agent string, entries []string) (*egress, error) {
	e := &egress{agent: agent}
	for _, entry := range entries {
		host, port, err := net.SplitHostPort(entry)
		ports := []string{port}
		if err != nil {
			host, ports = entry, []string{"80", "443"}
		}
		host = canonicalHost(host)
		_, notAddress := netip.ParseAddr(host)
		if _, err := strconv.ParseUint(ports[0], 10, 16); err != nil || notAddress != nil && !hostPattern.MatchString(host) {
			return nil, mesh.Errorf(mesh.InvalidArgument, "the egress entry %.140q is not HOST, HOST:PORT or *.DOMAIN", entry)
		}
		for _, port := range ports {
			e.allowed = append(e.allowed, destination{host, port})
		}
	}
	return e, nil
}

// canonicalHost folds only ASCII, so that no other letter can pass for one.
func canonicalHost(host string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, strings.TrimSuffix(host, "."))
}

func (e *egress) RoundTrip(request *http.Request) (*http.Response, error) {
	// A Host header could name another site behind an allowed address.
	for _, authority := range []string{request.URL.Host, cmp.Or(request.Host, request.URL.Host)} {
		if !e.allows(&url.URL{Scheme: request.URL.Scheme, Host: authority}) {
			if request.Body != nil {
				_ = request.Body.Close() // as a RoundTripper must
			}
			return nil, mesh.Errorf(mesh.PermissionDenied, "%.140q is not in the egress list of agent %q", authority, e.agent)
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (e *egress) allows(target *url.URL) bool {
	host, port := canonicalHost(target.Hostname()), cmp.Or(target.Port(), defaultPorts[target.Scheme])
	return slices.ContainsFunc(e.allowed, func(d destination) bool {
		if domain, wild := strings.CutPrefix(d.host, "*"); wild {
			return d.port == port && strings.HasSuffix(host, domain) && hostPattern.MatchString(host)
		}
		return d.port == port && d.host == host
	})
}
