package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// tokenGap is the time between the tokens of a mock model, which makes 50 a second.
const tokenGap = 20 * time.Millisecond

const mockChunk = `data: {"id":"chatcmpl-0123456789abcdef","object":"chat.completion.chunk","created":1700000000,"model":"mock",` +
	`"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]}` + "\n\n"

// runMockModel serves a model whose first token comes at once. Each token is the time at
// which it was due, in microseconds, so a server that is held up adds to the delay.
func runMockModel() {
	before, after, _ := strings.Cut(fmt.Sprintf(mockChunk, `{"content":"@DUE"}`, "null"), "DUE")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/models", func(http.ResponseWriter, *http.Request) {})
	var open atomic.Int64
	mux.HandleFunc("POST /v1/open", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "[%d]", open.Load()) })
	mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		defer open.Add(-1)
		var request struct {
			MaxTokens int `json:"max_tokens"`
		}
		if json.NewDecoder(r.Body).Decode(&request) != nil {
			return // the client has left
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, mockChunk, `{"role":"assistant","content":""}`, "null")
		due, event := time.Now(), []byte(before)
		for i := 0; i < request.MaxTokens && r.Context().Err() == nil; i++ {
			time.Sleep(time.Until(due))
			event = append(strconv.AppendInt(event[:len(before)], due.UnixMicro(), 10), after...)
			_, _ = w.Write(event) // a client that has left ends the context
			due = due.Add(tokenGap)
			if time.Now().Before(due) {
				w.(http.Flusher).Flush()
			}
		}
		fmt.Fprintf(w, mockChunk+"data: [DONE]\n\n", "{}", `"length"`)
	})
	serveAt(httptest.NewServer(mux).URL + "/v1")
}

// runModelWorker serves a manifest of the mock model at server.
func runModelWorker(url, server string) {
	dir := must(os.MkdirTemp("", "actionmesh-bench-"))
	defer os.RemoveAll(dir)
	ok(os.WriteFile(filepath.Join(dir, "mock.tool.yml"), fmt.Appendf(nil, "openai: {url: %q, model: mock}\nresumable: true", server), 0o600))
	set := must(tools.Load(ctx, tools.Config{Dirs: []string{dir}}))
	conn := must(transport.Connect(ctx, url, transport.Config{}))
	defer conn.Close()
	serveAt(must(worker.Start(ctx, conn, mesh.NewRegistry(set.Bindings()...), worker.Config{Slots: 2 * tokenStreams, Health: set.Health})).ID())
}
