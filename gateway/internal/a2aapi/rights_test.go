package a2aapi_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestCallersHaveOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	type tenant struct {
		Name string `header:"x-tenant" default:""`
	}
	headers := mesh.Func("headers", func(ctx context.Context, _ tenant) (string, error) {
		return fmt.Sprint(mesh.FromContext(ctx).Headers()), nil
	})
	stranger := newFixture(t, headers).replica(gateway.Config{APIKeys: []gateway.APIKey{
		{Name: "ada", Key: "ada-key", Headers: map[string]string{"x-tenant": "ada"}},
		{Name: "bob", Key: "bob-key", Actions: []string{"headers", "fetch"}},
		{Name: "cy", Key: "cy-key", Actions: []string{"headers"}},
	}})
	ada, bob, cy := stranger.with("X-Api-Key", "ada-key"), stranger.with("Authorization", "Bearer bob-key"), stranger.with("X-Api-Key", "cy-key")

	for _, base := range []string{"", "/agents/clerk"} {
		for _, route := range [][2]string{{"POST", "/a2a"}, {"POST", "/a2a/message:send"}, {"GET", "/a2a/tasks"}, {"GET", "/.well-known/agent-card.json"}} {
			_, status := ada.with("Origin", "https://evil.example.com").do(route[0], base+route[1], "")
			check.Equal(t, status, http.StatusForbidden)
			_, status = stranger.with("X-Api-Key", "wrong").do(route[0], base+route[1], "")
			check.Equal(t, status, http.StatusUnauthorized)
		}
		_, status := stranger.do("POST", base+"/a2a", envelope("GetExtendedAgentCard", "{}"))
		check.Equal(t, status, http.StatusUnauthorized)
		card, _ := stranger.at(base).card()
		card.has("skills", "[]", "capabilities.extensions", "", "securitySchemes.bearer.httpAuthSecurityScheme.scheme", `"Bearer"`)
	}

	card, _ := cy.card()
	card.has("skills.#.id", `["headers"]`, params+"skills.@keys", `["headers"]`, params+"agents", "{}")
	_, status := cy.at("/agents/clerk").card()
	check.Equal(t, status, http.StatusNotFound)
	bob.call("GetExtendedAgentCard", "{}").has("result.skills.#.id", `["fetch","headers"]`)
	bob.send("upper", `{"text":"x"}`).fails(-32602, `no tool "upper"`)

	paused := ada.send("fetch", `{"text":"a"}`).has(state, `"TASK_STATE_AUTH_REQUIRED"`)
	task := named(paused)
	bob.call("GetTask", task).fails(-32001, "no task")
	bob.call("CancelTask", task).fails(-32001, "no task")
	bob.send("", `{"data":{"id":1,"denial":"no"}}`, `"taskId":`+paused.Get("result.task.id").Raw).fails(-32001, "no task")
	next, _ := bob.stream("SubscribeToTask", task)
	next().fails(-32001, "no task")
	bob.call("ListTasks", "{}").has("result.totalSize", "0")
	ada.call("GetTask", task).has("result.status.state", `"TASK_STATE_AUTH_REQUIRED"`)

	forged := []string{"x-tenant", "eve", "x-a11-auth", "forged", "x-a2a-context-id", "forged"}
	ada.with(forged...).send("headers", "", `"contextId":"talk"`).has(firstParts+".0.text", `"map[x-a2a-context-id:talk x-tenant:ada]"`)
	bob.with(forged...).send("headers", "").has(firstParts+".0.text", `"map[x-a11-auth-actions:[\"headers\",\"fetch\"] x-tenant:]"`)
}
