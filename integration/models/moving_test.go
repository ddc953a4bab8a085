package models

import (
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// A relay is two servers. The one that is asked first begins an answer, and the other ends it.
type relay struct {
	*pool
	// first gets the number of the first server, and request what the second is asked.
	first   chan int
	request chan string
	// die lets the first server die.
	die chan struct{}
}

func newRelay(t *testing.T, keys string, begin func(reply)) *relay {
	r := &relay{pool: newPool(t), first: make(chan int, 1), request: make(chan string, 1), die: make(chan struct{})}
	var begun atomic.Bool
	for i := range 2 {
		r.add("llama", newMock(t, func(answer reply) {
			if begun.Swap(true) {
				r.request <- answer.request.Raw
				answer.say(" three", " four")
				answer.finish("stop")
				return
			}
			r.first <- i
			begin(answer)
			select {
			case <-r.die:
				answer.die()
			case <-answer.ctx.Done():
			}
		}).manifest("", keys))
	}
	r.open(gateway.Config{})
	return r
}

func TestAnAnswerGoesOnAtAnotherNode(t *testing.T) {
	for name, kill := range map[string]func(*relay){
		"its server dies": func(r *relay) { close(r.die) },
		"its worker dies": func(r *relay) { r.Workers()[<-r.first].Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelay(t, "resumable: true", func(answer reply) {
				answer.delta(`{"reasoning_content":"Hm."}`)
				answer.say("one", " two")
			})
			stream := r.ask("Count", streamed+`,"max_tokens":10`)
			before := stream.await(" two")
			kill(r)
			after := stream.is(200, `"completion_tokens":5,"prompt_tokens":7,"total_tokens":12`, "[DONE]")
			check.Equal(t, joined(before+after, "content"), "one two three four")
			check.Contains(t, <-r.request, `"max_tokens":7`, `"continue_final_message":true`, `"add_generation_prompt":false`,
				`"role":"user"},{"content":"one two","reasoning_content":"Hm.","role":"assistant"}]`)
		})
	}
}

func TestAnAnswerThatCannotGoOnFails(t *testing.T) {
	for _, c := range []struct{ keys, delta, options, want string }{
		{"resumable: true", `{"tool_calls":[{"index":0,"function":{"arguments":"half"}}]}`, "", "in the middle of a tool call"},
		{"resumable: true", `{"reasoning":"half"}`, "", "in the middle of its reasoning"},
		{"resumable: true", `{"content":"half"}`, `,"response_format":{"type":"json_object"}`, "response_format"},
		{"", `{"content":"half"}`, "", "connection to the server"},
	} {
		t.Run(c.want, func(t *testing.T) {
			r := newRelay(t, c.keys, func(answer reply) { answer.delta(c.delta) })
			stream := r.ask("Count", streamed+c.options)
			stream.await("half")
			close(r.die)
			stream.is(200, `{"error":`, `"code":"unavailable"`, c.want)
			check.Equal(t, len(r.request), 0)
		})
	}
}

func TestAnAnswerThatHasSpentItsTokensEnds(t *testing.T) {
	r := newRelay(t, "resumable: true", func(answer reply) { answer.say("one", " two") })
	stream := r.ask("Count", streamed+`,"max_completion_tokens":2`)
	stream.await(" two")
	close(r.die)
	check.Equal(t, joined(stream.is(200, `"finish_reason":"length"`, "[DONE]"), "content"), "")
}

func TestACallThatHasNoAnswerYetBeginsAgain(t *testing.T) {
	r := newRelay(t, "", func(reply) {})
	close(r.die)
	r.ask("Count", "").is(200, `"content":" three four"`)
	check.Equal(t, gjson.Get(<-r.request, "messages.#").Int(), 1)
}

func TestAWorkerFollowsItsServersHealth(t *testing.T) {
	p := newPool(t)
	server := newMock(t, func(r reply) { r.finish("stop") })
	server.down.Store(true)
	w := p.add("llama", server.manifest("", ""))
	p.open(gateway.Config{})
	check.Fails(t, w.Ready(t.Context()), mesh.Unavailable, `"llama" answers /v1/models with the status 503`)
	p.ask("Hi", streamed).is(503, "unhealthy", "status 503")
	server.down.Store(false)
	check.OK(t, w.Ready(t.Context()))
	p.ask("Hi", "").is(200, `"content":""`)
}
