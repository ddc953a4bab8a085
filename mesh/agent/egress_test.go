package agent_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

type fetchIn struct {
	URL  string `json:"url"`
	Host string `json:"host,omitempty"`
}

var fetch = mesh.Define[fetchIn, string]("fetch")

func fetcher(t *testing.T, egress ...string) mesh.Executor {
	return mesh.NewRegistry(agent.Tool(must(t, plainSpec{Name: "fetcher", Version: "1.0.0", Egress: egress}), fetch,
		func(ctx context.Context, call *plainCall, in fetchIn) (string, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, in.URL, nil)
			request.Host = in.Host
			response, err := call.HTTP.Do(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			return string(body), err
		}))
}

func TestTheHTTPClientStaysWithinTheEgressList(t *testing.T) {
	var strays atomic.Int32
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer unlisted.Close()
	listed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.FormValue("to"); to != "" {
			http.Redirect(w, r, to, http.StatusFound)
			return
		}
		_, _ = io.WriteString(w, "welcome")
	}))
	defer listed.Close()
	ex, other := fetcher(t, listed.Listener.Addr().String()), unlisted.Listener.Addr().String()

	for _, url := range []string{listed.URL, listed.URL + "?to=/elsewhere"} {
		body, err := fetch.Invoke(t.Context(), ex, fetchIn{URL: url})
		check.OK(t, err)
		check.Equal(t, body, "welcome")
	}
	for _, in := range []fetchIn{
		{URL: unlisted.URL},
		{URL: listed.URL + "?to=" + unlisted.URL},
		{URL: listed.URL + "?to=/%3Fto=" + unlisted.URL},
		{URL: "http://" + listed.Listener.Addr().String() + "@" + other},
		{URL: listed.URL, Host: other},
	} {
		_, err := fetch.Invoke(t.Context(), ex, in)
		check.Fails(t, err, mesh.PermissionDenied, other, "egress list")
	}
	// No list allows nothing, and a host without a port only the usual ports.
	for _, ex := range []mesh.Executor{fetcher(t), fetcher(t, "127.0.0.1")} {
		_, err := fetch.Invoke(t.Context(), ex, fetchIn{URL: unlisted.URL})
		check.Fails(t, err, mesh.PermissionDenied)
	}
	check.Equal(t, strays.Load(), 0)
}
