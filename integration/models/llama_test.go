//go:build llama

package models

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// startLlama starts llama.cpp with the model of .ci/install/server.sh, and returns its address.
func startLlama(t *testing.T, args ...string) (*process.Process, string) {
	dir, address := filepath.Join(check.Tools(), "llama"), proxy.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	args = append(args, "-m", filepath.Join(dir, "model.gguf"), "--port", port, "--threads", "1", "--ctx-size", "2048", "--no-warmup")
	return process.Other(t, check.Program(t, filepath.Join(dir, "bin", "llama-server")), args...).Begin(), address
}

// TestLlamaServersMakeAPool does what docs/reference/models.md does, with real processes.
func TestLlamaServersMakeAPool(t *testing.T) {
	example := filepath.Join(check.Root(), "examples", "pool")
	manifest, err := os.ReadFile(filepath.Join(example, "a", "smol.tool.yml"))
	check.OK(t, err)
	broker, address := proxy.FreeAddress(), proxy.FreeAddress()
	process.Start(t, "dev", "--listen", broker, "--http", address, "--store", t.TempDir()).Await(`nats://`)
	p := &pool{t: t, url: "http://" + address + "/v1", client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, header: http.Header{}}
	join := func(name, manifest string) {
		health := proxy.FreeAddress()
		process.Start(t, "worker", "-s", broker, "--http", health, "--tools", folderOf(t, map[string]string{name: manifest})).Await(`is ready`)
		worker := pool{t: t, url: "http://" + health, client: p.client}
		check.Eventually(t, "the model has loaded", func() bool {
			return worker.send("GET /readyz", "").status == http.StatusOK && p.send("GET /models/"+name, "").status == http.StatusOK
		})
	}
	var servers []*process.Process
	for range 2 {
		server, at := startLlama(t)
		servers = append(servers, server)
		join("smol", strings.Replace(string(manifest), "127.0.0.1:8001", at, 1))
	}
	ask := func() *process.Process {
		client := process.Other(t, process.SDKPython(t, "openai"), filepath.Join(example, "ask.py"))
		client.Env = append(client.Env, "OPENAI_BASE_URL="+p.url, "OPENAI_API_KEY=none")
		return client.Begin()
	}
	answers := func(server *process.Process) int { return strings.Count(server.Err.String(), "processing task") }

	client := ask()
	opening := client.Await(`(?s)^.{40}`)
	first, second := servers[0], servers[1]
	if answers(first) == 0 {
		first, second = second, first
	}
	first.Kill()
	check.True(t, client.Exit() == 0, "%s%s", client.Out, client.Err)
	check.Equal(t, []int{answers(first), answers(second)}, []int{1, 1})
	moved := client.Out.String()

	// Rounding may part the two answers later on, but hardly at the seam.
	client = ask()
	unbroken := client.Await(`(?s)^.{100}`)
	client.Kill()
	t.Logf("moved after %q: %q", opening, moved)
	check.Equal(t, moved[:len(unbroken)], unbroken)

	long := fmt.Sprintf(`{"model":"smol","stream":true,"messages":[{"role":"user","content":%q}]}`, strings.Repeat("a b ", 3000))
	p.send("POST /chat/completions", long).is(400, "context")
	p.send("POST /chat/completions", `{"model":"smol","max_tokens":3,"logprobs":true,"messages":[{"role":"user","content":"Tell a story."}]}`).
		is(200, `"finish_reason":"length"`, `"completion_tokens":3`, `"logprob":`)

	_, at := startLlama(t, "--embeddings", "--pooling", "mean")
	join("vectors", fmt.Sprintf(`openai: {url: "http://%s/v1", model: smol, kind: embeddings}`, at))
	vectors := p.send("POST /embeddings", `{"model":"vectors","input":["one","two"]}`).is(200, `"prompt_tokens":`)
	check.Equal(t, gjson.Get(vectors, "data.#.embedding.#").Raw, "[576,576]")
}
