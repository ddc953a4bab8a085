package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// standing says how its call was steered.
func standing(version string) mesh.Binding {
	return mesh.Func("standing", func(ctx context.Context, _ none) (string, error) {
		a := mesh.FromContext(ctx)
		_, leaked := a.Header("actionmesh-tenant")
		return fmt.Sprintf("%s p%d %s w%d %v", version, a.Priority(), a.Tenant(), backstage.Steering(a).Parts(), leaked), nil
	}, mesh.WithVersion(version))
}

func TestACredentialBoundsHowItsCallsAreSteered(t *testing.T) {
	s := open(t, gateway.Config{APIKeys: []gateway.APIKey{
		{Name: "ann", Key: "a"},
		{Name: "batch", Key: "b", Priority: 5},
		{Name: "backend", Key: "c", Priority: 1, Weight: 4, Tenants: []string{"customer-*"}},
	}}, standing("v1"))
	ann, backend := s.as("a"), s.as("c").with("Actionmesh-Priority", "1").with("Actionmesh-Tenant", "customer-7")
	ann.invoke("standing", "{}").is(http.StatusOK, "v1 p3 ann w1 false")
	ann.with("Actionmesh-Priority", "4").invoke("standing", "{}").is(http.StatusOK, "p4 ann")
	ann.with("Actionmesh-Priority", "2").invoke("standing", "{}").is(http.StatusForbidden, "allows priorities from 3")
	ann.with("Actionmesh-Priority", "high").invoke("standing", "{}").is(http.StatusBadRequest, "Actionmesh-Priority")
	ann.with("Actionmesh-Tenant", "customer-7").invoke("standing", "{}").is(http.StatusForbidden, "may not name the tenant")
	s.as("b").invoke("standing", "{}").is(http.StatusOK, "p5 batch")

	const want = "p1 customer-7 w4 false"
	backend.invoke("standing", "{}").is(http.StatusOK, want)
	id := backend.submit("standing", "{}")
	backend.do("GET /calls/"+id+"/result", "").is(http.StatusOK, want)
	backend.do("GET /calls/"+id, "").is(http.StatusOK, `"priority":1`, `"tenant":"customer-7"`)
	backend.request("am.invoke.standing", "").is(http.StatusOK, want)
	check.Contains(t, backend.model("").structured("standing", "{}"), want)
	backend.with("A2A-Version", "1.0").with("Content-Type", "application/json").do("POST /a2a/message:send",
		`{"message": {"messageId": "1", "role": "ROLE_USER", "metadata": {"skill": "standing"}, "parts": [{"data": {}}]}}`).is(http.StatusOK, want)
}

func TestACallThatAnyVariantAcceptsIsAccepted(t *testing.T) {
	t.Parallel()
	type oldIn struct {
		Mode string `json:"mode"`
	}
	type newIn struct {
		Mode string `json:"mode"`
		Tone string `json:"tone,omitempty"`
	}
	m := meshtest.Start(t, meshtest.Config{})
	for range 3 {
		m.AddWorker(worker.Config{}, mesh.Func("say", func(context.Context, oldIn) (string, error) { return "by v1", nil },
			mesh.WithVersion("v1"), mesh.WithJSONSchema("mode", `{"enum": ["slow"]}`)))
	}
	m.AddWorker(worker.Config{}, mesh.Func("say", func(context.Context, newIn) (string, error) { return "by v2", nil },
		mesh.WithVersion("v2"), mesh.WithJSONSchema("mode", `{"enum": ["slow", "fast"]}`)))
	s := join(t, m, gateway.Config{})
	model := s.model("")
	for range 8 {
		s.invoke("say", `{"mode": "slow", "tone": "warm"}`).is(http.StatusOK, "by v2")
		s.invoke("say", `{"mode": "fast"}`).is(http.StatusOK, "by v2")
		s.with("Actionmesh-Version", "v1").invoke("say", `{"mode": "slow"}`).is(http.StatusOK, "by v1")
		check.Contains(t, model.structured("say", `{"mode": "slow", "tone": "warm"}`), "by v2")
		stdout, stderr, _ := process.Run(t, nil, "call", "say", "mode=slow", "tone=warm", "-s", m.URL())
		check.Contains(t, stdout+stderr, "by v2")
	}
	s.do("GET /calls/"+s.submit("say", `{"mode": "fast"}`)+"/result", "").is(http.StatusOK, "by v2")
	s.invoke("say", `{"mode": "wild"}`).is(http.StatusBadRequest, "mode")
	s.with("Actionmesh-Version", "v1").invoke("say", `{"mode": "fast"}`).is(http.StatusBadRequest, "mode")
	s.with("Actionmesh-Version", "v3").invoke("say", `{"mode": "slow"}`).is(http.StatusNotFound, `version "v3"`)
	_, warnings, _ := process.Run(t, nil, "list", "-s", m.URL())
	check.Equal(t, warnings, "")
}

func TestAPoolScalesFromZeroThroughAGatewayThatHasRestarted(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	first := m.AddWorker(worker.Config{}, standing("v1"))
	s := join(t, m, gateway.Config{})
	s.invoke("standing", "{}").is(http.StatusOK)
	check.OK(t, first.Drain(ctx))
	check.Eventually(t, "the gateway lists it no more, and remembers it", func() bool {
		return len(s.actionNames("")) == 0 && s.do("POST /submit/standing", `{"arguments": {"x": 1}}`).status == http.StatusBadRequest
	})
	check.OK(t, s.gateway.Close())

	s = join(t, m, gateway.Config{})
	s.invoke("standing", "{}").is(http.StatusNotFound, "no worker serves")
	id := s.submit("standing", "{}")
	answers := make(chan string, 2)
	go func() { answers <- s.do("POST /invoke/standing?wait", "").body }()
	model := s.with("Actionmesh-Wait", "true").model("")
	go func() {
		result, _ := model.try("standing", "{}", mcp.Meta{})
		answers <- jsonOf(t, result)
	}()
	check.Eventually(t, "the demand shows", func() bool {
		demand, _ := m.Discovery().Demand(ctx)
		return slices.Contains(demand, discovery.Demand{Action: "standing", LiveWaiting: 2, DurableWaiting: 1})
	})
	second := m.AddWorker(worker.Config{}, standing("v2"))
	check.Contains(t, check.Receive(t, answers), "v2")
	check.Contains(t, check.Receive(t, answers), "v2")
	s.do("GET /calls/"+id+"/result", "").is(http.StatusOK, "v2")

	_, stderr, _ := process.Run(t, nil, "forget", "standing", "-s", m.URL())
	check.Contains(t, stderr, "still has a worker")
	check.OK(t, second.Drain(ctx))
	check.Eventually(t, "the gateway lists it no more", func() bool { return len(s.actionNames("")) == 0 })
	_, stderr, _ = process.Run(t, nil, "forget", "standing", "-s", m.URL())
	check.Equal(t, stderr, "")
	check.Eventually(t, "it is forgotten", func() bool { return s.do("POST /submit/standing", "").status == http.StatusNotFound })
}
