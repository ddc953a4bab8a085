package console_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// ask returns the status and the body of the answer to "METHOD path".
func ask(t *testing.T, base, key, route, body string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, _ := http.NewRequestWithContext(check.Context(t), method, base+path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+key)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	check.OK(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check.OK(t, err)
	return response.StatusCode, string(answer)
}

func TestOnlyOperatorsSeeTheCallsOfOthers(t *testing.T) {
	t.Parallel()
	m, operator := meshtest.New(t, samples.Bindings()...), []string{"mesh:operator"}
	_, url := serve(t, m, gateway.Config{APIKeys: []gateway.APIKey{
		{Name: "owner", Key: "owner"}, {Name: "other", Key: "other"},
		{Name: "operator", Key: "operator", Scopes: operator}, {Name: "narrow", Key: "narrow", Scopes: operator, Actions: []string{"tick"}},
	}})
	_, public := serve(t, m, gateway.Config{AllowUnauthenticated: true})
	_, answer := ask(t, url, "owner", "POST submit/upper", `{"arguments":{"text":"private"}}`)
	id := gjson.Get(answer, "id").Str
	live := samples.Sleep.Start(check.Context(t), m, samples.SleepIn{Duration: "1h"})
	check.OK(t, live.WaitDispatch(check.Context(t)))

	for _, who := range []struct {
		url, key      string
		durable, live bool
	}{{url, "owner", true, false}, {url, "other", false, false}, {url, "operator", true, true}, {url, "narrow", false, false}, {public, "", false, false}} {
		_, list := ask(t, who.url, who.key, "GET console/api/calls", "")
		check.True(t, strings.Contains(list, id) == who.durable && strings.Contains(list, live.ID()) == who.live, "%q is shown %s", who.key, list)
		for _, route := range []string{"GET console/api/calls/ID/events", "GET console/api/calls/ID", "POST console/api/calls/ID/cancel"} {
			status, answer := ask(t, who.url, who.key, strings.Replace(route, "ID", id, 1), "")
			check.True(t, status == map[bool]int{true: 200, false: 404}[who.durable], "%s for %q: %d %s", route, who.key, status, answer)
		}
	}
	// A live call that has failed is its owner's too.
	ask(t, url, "owner", "POST invoke/sleep", `{"arguments":{"duration":"soon"}}`)
	var failed string
	check.Eventually(t, "the record", func() bool {
		_, list := ask(t, url, "owner", "GET console/api/calls?state=failed", "")
		failed = gjson.Get(list, "finished.0.id").Str
		return failed != ""
	})
	for key, allowed := range map[string]bool{"owner": true, "operator": true, "other": false, "narrow": false} {
		_, list := ask(t, url, key, "GET console/api/calls?state=failed&caller=owner", "")
		status, _ := ask(t, url, key, "GET console/api/calls/"+failed, "")
		check.True(t, strings.Contains(list, failed) == allowed && (status == http.StatusOK) == allowed, "%s gets %d and %s", key, status, list)
	}
	status, _ := ask(t, url, "other", "GET console/api/calls/"+live.ID(), "")
	check.Equal(t, status, http.StatusNotFound)
	b := open(t, url)
	for key, allowed := range map[string]bool{"operator": true, "other": false, "narrow": false} {
		read := eval[string](b, `import('./console/sdk.js').then(async ({connect}) => {
			const mesh = await connect('.', {credential: %s});
			return mesh.attach(%s).result().then(outputs => outputs.result, error => error.code).finally(() => mesh.close());
		})`, key, id)
		check.Equal(t, read, map[bool]string{true: "PRIVATE", false: "NOT_FOUND"}[allowed])
	}
	_, overview := ask(t, url, "narrow", "GET console/api/overview", "")
	check.Equal(t, gjson.Get(overview, "actions.#.name").Raw, `["tick"]`)
	for _, path := range []string{"overview", "figures", "plans", "calls", "calls/" + id, "calls/" + id + "/events", "snippets/upper"} {
		status, _ := ask(t, url, "", "GET console/api/"+path, "")
		check.Equal(t, status, http.StatusUnauthorized)
	}
}
