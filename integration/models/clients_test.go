package models

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// scripted answers the questions of the clients in testdata.
func scripted(r reply) {
	if r.request.Get("input").Exists() {
		fmt.Fprint(r, `{"data":[{"index":1,"embedding":[3,4]},{"index":0,"embedding":[0.5,-2]}],"usage":{"prompt_tokens":2,"total_tokens":2}}`)
		return
	}
	switch r.request.Get("messages.0.content").Str {
	case "tools":
		r.delta(`{"role":"assistant","content":null,"reasoning_content":"Let me "}`)
		r.delta(`{"reasoning_content":"look."}`)
		r.delta(`{"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"weather","arguments":""}}]}`)
		r.delta(`{"tool_calls":[{"index":1,"id":"b","type":"function","function":{"name":"time","arguments":"{}"}}]}`)
		r.delta(`{"tool_calls":[{"index":0,"type":"function","function":{"arguments":"{\"city\":"}}]}`)
		r.delta(`{"tool_calls":[{"index":0,"id":null,"function":{"arguments":"\"Oslo\"}"}}]}`)
		r.finish("tool_calls")
	case "cut":
		r.say("half")
	case "busy":
		r.WriteHeader(http.StatusTooManyRequests)
	default:
		r.say("Grüß ", "\"dich\"\n")
		r.finish("stop")
	}
}

func TestTheOfficialClients(t *testing.T) {
	const key = "a-key-that-is-long-enough-for-ann"
	p, server := newPool(t), newMock(t, scripted)
	p.add("llama", server.manifest("", ""))
	p.add("vectors", server.manifest("kind: embeddings", ""))
	p.open(gateway.Config{APIKeys: []gateway.APIKey{{Name: "ann", Key: key}}})
	run := func(t *testing.T, command ...string) {
		client := process.Other(t, command[0], command[1:]...)
		client.Env = append(client.Env, "OPENAI_BASE_URL="+p.url, "OPENAI_API_KEY="+key)
		check.True(t, client.Begin().Exit() == 0, "%s%s", client.Out, client.Err)
	}
	t.Run("Python", func(t *testing.T) { run(t, process.SDKPython(t, "openai"), "testdata/client.py") })
	t.Run("Node", func(t *testing.T) { run(t, check.NodeScript(t, "testdata/client.mjs")...) })
	t.Run("too few vectors", func(*testing.T) {
		p.header.Set("X-Api-Key", key)
		p.send("POST /embeddings", `{"model":"vectors","input":["a","b","c"]}`).is(500, "a vector for each text")
	})
}
