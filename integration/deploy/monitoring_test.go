package deploy

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// A real Prometheus scrapes a real mesh, and answers every query of the chart.
func TestMonitoringNamesRealMetrics(t *testing.T) {
	t.Parallel()
	prometheus := check.Program(t, "prometheus")
	rendered := render(t, "a", everything)
	_, broker := process.Broker(t)
	mesh, alerts := user{"-s", broker}, shipped("chart/files/alerts.yaml")
	config := fmt.Sprintf("global: {scrape_interval: 250ms}\nrule_files: [%q]\nscrape_configs:\n", alerts)
	for service, args := range map[string][]string{"pool": {"worker", "--samples"}, "discovery": {"discovery"}} {
		address := mesh.with("--http", "127.0.0.1:0").serves(t, args...).Await(`http://(\S+)`)
		config += fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q], labels: {namespace: mesh, service: a-actionmesh-%[1]s}}]}\n", service, address)
	}
	address := proxy.FreeAddress()
	process.Other(t, prometheus, "--config.file", write(t, "prometheus.yml", config), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address).Begin()

	mesh.callsLive(t)
	mesh.cannot(t, "call", "sleep", "duration=soon")
	for range 3 {
		mesh.does(t, "submit", "generate")
	}
	awaitHealthy(t, "http://"+address+"/-/ready")
	get := func(path, field string) gjson.Result {
		status, answer := request(client, http.MethodGet, "http://"+address+"/api/v1/"+path, "", "")
		check.True(t, status == http.StatusOK, "%s: %s", path, answer)
		return gjson.Get(answer, field)
	}
	value := func(query string) gjson.Result {
		return get("query?query="+url.QueryEscape(query), "data.result.0.value.1")
	}

	dashboard := read(t, shipped("chart/files/dashboard.json"))
	queries := gjson.Get(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	check.True(t, len(queries) > 5, "the dashboard has %d queries", len(queries))
	for _, query := range queries {
		text := strings.NewReplacer("$namespace", "mesh", "$action", ".*", "$__rate_interval", "1m").Replace(query.Str)
		check.Eventually(t, text+" has data", func() bool { return value(text).Exists() })
	}

	check.Equal(t, int(get("rules", "data.groups.0.rules.#").Int()), strings.Count(read(t, alerts), "- alert:"))
	known := get("label/__name__/values", "data").Raw + get("labels", "data").Raw
	for _, name := range regexp.MustCompile(`actionmesh_\w+`).FindAllString(read(t, alerts)+dashboard, -1) {
		check.Contains(t, known, `"`+name+`"`)
	}
	unserved := get("rules", `data.groups.0.rules.#(name=="ActionmeshCallsAreNotServed").query`).Str
	check.Eventually(t, "the alert sees the calls that have no worker", func() bool { return value(unserved).Int() == 3 })

	var scaler string
	for _, object := range decodeAll[object](t, rendered) {
		for _, trigger := range object.Spec.Triggers {
			scaler = trigger.Metadata.Query
		}
	}
	check.Equal(t, value(scaler).Int(), 3)
	check.Equal(t, value(strings.Replace(scaler, `actionmesh_action=~"`, `actionmesh_action=~"never_called",actionmesh_action=~"`, 1)).Str, "0")
	check.True(t, !value(strings.ReplaceAll(scaler, "-discovery", "-absent")).Exists(), "the scaler has a figure without discovery")
	check.Contains(t, rendered, `ignoreNullValues: "false"`)
}
