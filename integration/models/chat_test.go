package models

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

func TestOptionsPassButCannotChooseTheModel(t *testing.T) {
	p := serve(t, func(r reply) {
		r.say(r.request.Raw)
		r.finish("stop")
	})
	body := p.ask("Hi", `,"top_k":5,"seed":9007199254740993,"MODEL":"other","stream":false`).is(200, `"total_tokens":12`, `"object":"chat.completion"`)
	check.Equal(t, gjson.Get(body, "choices.0.message.content").Str, `{"messages":[{"role":"user","content":"Hi"}],"model":"org/llama-3.1",`+
		`"seed":9007199254740993,"stream":true,"stream_options":{"include_usage":true},"top_k":5}`)
	p.send("POST /chat/completions", `{"model":"org/llama-3.1","messages":[{}]}`).is(200, `"model":"org/llama-3.1"`)
	check.True(t, !strings.Contains(p.ask("Hi", `,"stream":true`).is(200, "[DONE]"), "total_tokens"), "the usage was not asked for")
}

func TestReasoningAndTextKeepTheirOrder(t *testing.T) {
	var want string
	for i := range 600 {
		want += fmt.Sprint(i, " ")
	}
	p := serve(t, func(r reply) {
		for i := range 600 {
			r.delta(fmt.Sprintf(`{%q:"%d "}`, []string{"reasoning", "content"}[i/7%2], i))
		}
		r.finish("stop")
	})
	stream := p.ask("Hi", streamed).is(200, "[DONE]")
	check.Equal(t, joined(strings.ReplaceAll(stream, `"reasoning"`, `"content"`), "content"), want)
}

func TestLogProbabilitiesBelongToTheChoice(t *testing.T) {
	p := serve(t, func(r reply) {
		for _, token := range []string{"a", "b"} {
			r.event(fmt.Sprintf(`{"choices":[{"delta":{"content":%q},"logprobs":{"content":[{"token":%[1]q}]}}]}`, token))
		}
		r.finish("length")
	})
	p.ask("Hi", "").is(200, `"message":{"content":"ab","role":"assistant"},"logprobs":{"content":[{"token":"a"},{"token":"b"}]},"finish_reason":"length"`)
	p.ask("Hi", streamed).is(200, `"delta":{},"logprobs":{"content":[{"token":"b"}]}`)
}

func TestAServersErrorsKeepTheirMeaningAndHideItsKey(t *testing.T) {
	p := serve(t, func(r reply) {
		r.Header().Set("Retry-After", "7")
		r.WriteHeader(int(r.request.Get("messages.0.content").Int()))
		fmt.Fprintf(r, `{"error":{"message":"no, %s","code":"its_code","param":"messages"}}`, serverKey)
	})
	for sent, want := range map[int]int{400: 400, 404: 404, 422: 400, 429: 429, 500: 500, 502: 503, 503: 503, 504: 504, 307: 500} {
		for _, more := range []string{"", streamed} {
			got := p.ask(strconv.Itoa(sent), more)
			got.is(want, "no, [key]", `"code":"its_code"`, `"param":"messages"`)
			check.Equal(t, got.header.Get("Retry-After"), "7")
		}
	}
	p.ask("401", "").is(500, "refused the worker's key", `"type":"server_error"`)
}

func TestAnAnswerThatIsNotWholeIsAnError(t *testing.T) {
	endings := map[string]func(reply){
		"no finish reason":     func(r reply) { r.event("[DONE]") },
		"is not whole":         func(r reply) { fmt.Fprint(r, `data: {"choices":[{"finish_reason":"stop"`) },
		"has failed":           func(reply) { panic(http.ErrAbortHandler) },
		"not JSON":             func(r reply) { r.event("{") },
		"out of memory":        func(r reply) { r.event(`{"error":{"message":"out of memory","code":500}}`); r.event("[DONE]") },
		"with the reason":      func(r reply) { r.finish("abort") },
		"has sent nothing for": func(r reply) { <-r.ctx.Done() },
	}
	p := newPool(t)
	p.add("llama", newMock(t, func(r reply) {
		r.say("half")
		endings[r.request.Get("messages.0.content").Str](r)
	}).manifest("silence: 2s", "resumable: true"))
	p.open(gateway.Config{})
	for reason := range endings {
		stream := p.ask(reason, streamed).is(200, "half", `data: {"error":{"message":`, reason)
		check.True(t, !strings.Contains(stream, "[DONE]") && !strings.Contains(stream, `"finish_reason":"`), "it looks whole: %s", stream)
	}
	p.ask("no finish reason", "").is(503, "no finish reason")
}

func TestAClientThatLeavesStopsTheServer(t *testing.T) {
	stopped := make(chan struct{})
	p := serve(t, func(r reply) {
		r.say("first")
		<-r.ctx.Done()
		close(stopped)
	})
	stream := p.ask("Hi", streamed)
	stream.await("first")
	check.OK(t, stream.close())
	check.Receive(t, stopped)
}

func TestBadRequestsAreRefusedInOpenAIsWords(t *testing.T) {
	const key = "a-key-that-is-long-enough-for-ann"
	p := newPool(t)
	server := newMock(t, func(r reply) {
		r.say(strings.Repeat("long ", 1000))
		r.finish("stop")
	})
	p.add("llama", server.manifest("", ""))
	p.add("secret", server.manifest("", ""))
	p.open(gateway.Config{APIKeys: []gateway.APIKey{{Name: "ann", Key: key, Actions: []string{"llama"}}}, MaxResult: 4000})
	p.ask("Hi", "").is(401, `{"error":{"message":`, `"type":"authentication_error"`)
	p.header.Set("Authorization", "Bearer "+key)
	check.Equal(t, gjson.Get(p.send("GET /models", "").is(200), "data.#.id").Raw, `["llama"]`)
	p.send("GET /models/org/llama-3.1", "").is(200, `"id":"llama"`)
	for body, want := range map[string]string{
		``: "JSON object", `[]`: "JSON object", `{}`: `needs \"model\"`, `{"model":"llama"}`: "requires the input",
		`{"model":"llama","messages":[]}`: "at least 1 item", `{"model":"llama","n":2}`: "must be 1", `{"model":"llama","stream":"yes"}`: "true or false",
	} {
		p.send("POST /chat/completions", body).is(400, want, `"type":"invalid_request_error"`, `"not_started":true`)
	}
	p.send("POST /chat/completions", `{"model":"lama"}`).is(404, `"code":"model_not_found"`, "llama")
	p.send("POST /chat/completions", `{"model":"secret"}`).is(404, `"code":"model_not_found"`)
	p.send("POST /embeddings", `{"model":"llama"}`).is(404, "no embeddings model")
	p.send("POST /responses", `{}`).is(404, `{"error":`, "POST /v1/chat/completions")
	p.ask("Hi", "").is(507, "as a stream")
	p.header.Set("Actionmesh-Priority", "1")
	p.ask("Hi", "").is(403, `"type":"permission_error"`)
}

func TestAConversationStaysWithItsServer(t *testing.T) {
	p := newPool(t)
	for i := range 3 {
		p.add("llama", newMock(t, func(r reply) {
			r.say(strconv.Itoa(i))
			r.finish("stop")
		}).manifest("", ""))
	}
	p.open(gateway.Config{})
	servers := func(request func(turn int) string) int {
		seen := map[string]bool{}
		for turn := range 24 {
			body := p.send("POST /chat/completions", `{"model":"llama",`+request(turn)+`}`).is(200)
			seen[gjson.Get(body, "choices.0.message.content").Str] = true
		}
		return len(seen)
	}
	const opening = `"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"%d"}%s]`
	newEachTime := func(turn int) string { return fmt.Sprintf(opening, turn, "") }
	check.True(t, servers(newEachTime) > 1, "one system message has sent all conversations to one server")
	check.Equal(t, servers(func(turn int) string {
		return fmt.Sprintf(opening, 0, strings.Repeat(`,{"role":"user","content":"More"}`, turn))
	}), 1)
	check.Equal(t, servers(func(turn int) string { return newEachTime(turn) + `,"prompt_cache_key":"k"` }), 1)
	p.header.Set("Actionmesh-Affinity", "k")
	check.Equal(t, servers(func(turn int) string { return newEachTime(turn) + fmt.Sprintf(`,"prompt_cache_key":"%d"`, turn) }), 1)
}

func TestAnyChatActionIsAModel(t *testing.T) {
	type in struct {
		Messages []map[string]string `json:"messages"`
		Text     mesh.Writer[string] `json:"text"`
	}
	p := newPool(t)
	p.AddWorker(worker.Config{}, mesh.Func("llama", func(ctx context.Context, in in) (struct{}, error) {
		return struct{}{}, in.Text.Put(ctx, in.Messages[0]["content"])
	}, mesh.WithTags("chat")))
	p.open(gateway.Config{})
	p.ask("Hi\n\ndata: [DONE]", `,"temperature":1`).is(200, `"content":"Hi\n\ndata: [DONE]"`, `"finish_reason":"stop"`)
	check.Equal(t, joined(p.ask("Hi\n\ndata: [DONE]", streamed).is(200), "content"), "Hi\n\ndata: [DONE]")
}
