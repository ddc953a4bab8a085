package standard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

func (h *Host) httpActions() []mesh.Binding {
	inputs, defaults := ports{required("url"), optional("method"), stream("request_body", mesh.TypeAny)}, httpOptions{MaxRedirects: 5}
	common := ports{one("status_code", mesh.TypeJSON), one("headers", mesh.TypeJSON), stream("body", mesh.TypeBytes)}
	return []mesh.Binding{
		define("make_http_request", inputs, slices.Concat(common, ports{
			stream("fields", mesh.TypeJSON), one("trailers", mesh.TypeJSON), stream("redirects", mesh.TypeJSON), stream("pushes", mesh.TypeJSON), one("connection", mesh.TypeJSON),
		}), defaults, h.exchange(readProtocol)),
		define("web-fetch", inputs, slices.Concat(common, ports{one("ok", mesh.TypeJSON), one("text", mesh.TypeText), one("json", mesh.TypeJSON), stream("items", mesh.TypeJSON)}),
			defaults, h.exchange(readDocument)),
	}
}

type httpOptions struct {
	MaxRedirects int               `json:"max_redirects"`
	Timeout      duration          `json:"timeout"`
	RequestBody  string            `json:"request_body"`
	MaxBodyBytes int64             `json:"max_body_bytes"`
	UserAgent    string            `json:"user_agent"`
	Headers      map[string]string `json:"headers"`
	// These have no effect: no push is accepted, and no connection is kept.
	AcceptPushes    bool `json:"accept_pushes"`
	ReuseConnection bool `json:"reuse_connection"`
}

// sharedSpace is not private by name, but is where some clouds keep their own services.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// mayDial is asked about each address as it is dialled, so neither a name nor a redirect gets past it.
func (p Policy) mayDial(address string) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if ip := target.Addr().Unmap(); !p.LocalNet && (!ip.IsGlobalUnicast() || ip.IsPrivate() || sharedSpace.Contains(ip)) {
		return denied("reach the local address "+ip.String(), "--allow-local-net")
	}
	return nil
}

// exchange returns a handler that makes the request, and leaves the response to read.
func (h *Host) exchange(read func(*call, *http.Response, httpOptions) error) func(*call, httpOptions) error {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error { return h.mayDial(address) }}
	transport := &http.Transport{DialContext: dialer.DialContext, ForceAttemptHTTP2: true, DisableKeepAlives: true}
	return func(c *call, o httpOptions) error {
		if !h.Net && !h.LocalNet {
			return denied("reach the network", "--allow-net")
		}
		request, err := newRequest(c, o)
		if err != nil {
			return err
		}
		client := http.Client{Transport: transport, Timeout: time.Duration(o.Timeout), CheckRedirect: func(_ *http.Request, earlier []*http.Request) error {
			if len(earlier) > o.MaxRedirects {
				return http.ErrUseLastResponse
			}
			return nil
		}}
		response, err := client.Do(request)
		if err == nil {
			defer response.Body.Close()
			err = cmp.Or(c.give("status_code", response.StatusCode), c.give("headers", joined(response.Header)), read(c, response, o))
		}
		if coded, ok := errors.AsType[*mesh.Error](err); ok {
			return coded
		} else if err != nil && c.ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
			return mesh.Errorf(mesh.Unavailable, "%w", err)
		}
		return err
	}
}

func newRequest(c *call, o httpOptions) (*http.Request, error) {
	url, method := "", http.MethodGet
	if err := cmp.Or(c.read("url", &url), c.read("method", &method)); err != nil {
		return nil, err
	}
	body, err := requestBody(c, o.RequestBody)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(c.ctx, strings.ToUpper(method), url, body)
	if err != nil {
		return nil, invalidf("%w", err)
	} else if scheme := request.URL.Scheme; scheme != "http" && scheme != "https" {
		return nil, invalidf("the url %.140q does not begin with http:// or https://", url)
	}
	for name, value := range c.Headers() {
		if !strings.HasPrefix(name, "x-a11-") && !strings.HasPrefix(name, "x-otel-") {
			request.Header.Set(name, value)
		}
	}
	for name, value := range o.Headers {
		request.Header.Set(name, value)
	}
	if o.UserAgent != "" {
		request.Header.Set("User-Agent", o.UserAgent)
	}
	return request, nil
}

func requestBody(c *call, mode string) (io.Reader, error) {
	switch mode {
	case "", "buffer":
		var whole bytes.Buffer
		_, err := c.copyInput(bounded(&whole, limit.Value, `"request_body": "buffer"`), "request_body")
		return &whole, err
	case "stream":
		from, to := io.Pipe()
		go func() {
			_, err := c.copyInput(to, "request_body")
			to.CloseWithError(err)
		}()
		return from, nil
	}
	return nil, invalidf("the option request_body is %.40q; want buffer or stream", mode)
}

func joined(header http.Header) map[string]string {
	fields := map[string]string{}
	for name, values := range header {
		separator := ", "
		if name == "Set-Cookie" { // its values have commas
			separator = "\n"
		}
		fields[strings.ToLower(name)] = strings.Join(values, separator)
	}
	return fields
}

func readProtocol(c *call, response *http.Response, o httpOptions) (err error) {
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		for _, value := range response.Header[name] {
			err = cmp.Or(err, c.put("fields", []string{strings.ToLower(name), value}))
		}
	}
	var hops []map[string]any
	for hop := response.Request.Response; hop != nil; hop = hop.Request.Response {
		hops = append(hops, map[string]any{"url": hop.Request.URL.String(), "status": hop.StatusCode, "location": hop.Header.Get("Location")})
	}
	for _, hop := range slices.Backward(hops) {
		err = cmp.Or(err, c.put("redirects", hop))
	}
	err = cmp.Or(err, c.Output("fields").Finalize(c.ctx), c.Output("redirects").Finalize(c.ctx), c.give("connection", map[string]any{
		"url": response.Request.URL.String(), "http_version": strings.TrimSuffix(strings.TrimPrefix(response.Proto, "HTTP/"), ".0"), "secure": response.TLS != nil, "reused": false,
	}))
	if err == nil {
		err = c.spread(response.Body, defaultChunk, o.MaxBodyBytes, "max_body_bytes", "body")
	}
	if err != nil {
		return err
	}
	return c.give("trailers", joined(response.Trailer))
}
