package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// A model is the URL of an OpenAI-style chat completions endpoint.
type model string

type Usage struct {
	CompletionTokens int `json:"completion_tokens"`
}

type delta struct {
	Content   string `json:"content,omitempty"`
	Reasoning string `json:"reasoning_content,omitempty"`
	Usage     Usage  `json:"-"`
}

type choice struct {
	Delta delta `json:"delta"`
}

type event struct {
	Choices []choice `json:"choices"`
	Usage   Usage    `json:"usage,omitzero"`
	// Error is how a server gives up within its stream. It may still send [DONE].
	Error json.RawMessage `json:"error,omitempty"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type request struct {
	Stream   bool      `json:"stream"`
	Messages []message `json:"messages"`
}

// chat stands in for a provider's SDK. The request ends when ctx does.
func (m model) chat(ctx context.Context, prompt string) iter.Seq2[delta, error] {
	return func(yield func(delta, error) bool) {
		response, err := m.post(ctx, request{true, []message{{"user", prompt}}})
		if err != nil {
			yield(delta{}, err)
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			data, isData := strings.CutPrefix(lines.Text(), "data: ")
			if data == "[DONE]" || isData && !yield(parse(data)) {
				return
			}
		}
		yield(delta{}, mesh.Errorf(mesh.Unavailable, "the model's stream stopped early (%s)", response.Status))
	}
}

func (m model) post(ctx context.Context, body request) (*http.Response, error) {
	data, _ := json.Marshal(body) // all of its types can be encoded
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, string(m), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(r)
}

func parse(data string) (d delta, _ error) {
	var e event
	if err := json.Unmarshal([]byte(data), &e); err != nil {
		return d, err
	}
	if len(e.Choices) > 0 {
		d = e.Choices[0].Delta
	}
	if gaveUp := string(e.Error); gaveUp != "" && gaveUp != "null" {
		return d, mesh.Errorf(mesh.Unavailable, "the model gave up: %.400s", gaveUp)
	}
	d.Usage = e.Usage
	return d, nil
}

// mockModel answers with the words of the prompt, one each pace.
func mockModel(pace time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var body request
		if json.NewDecoder(r.Body).Decode(&body) != nil || len(body.Messages) == 0 {
			http.Error(w, "no messages", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(e event) {
			data, _ := json.Marshal(e) // all of its types can be encoded
			fmt.Fprintf(w, "data: %s\n\n", data)
			_ = http.NewResponseController(w).Flush() // a client that has left ends the context
		}
		send(event{Choices: []choice{{delta{Reasoning: "I will repeat the prompt."}}}})
		words := strings.Fields(body.Messages[0].Content)
		for _, word := range words {
			send(event{Choices: []choice{{delta{Content: word + " "}}}})
			select {
			case <-time.After(pace):
			case <-r.Context().Done():
				return
			}
		}
		send(event{Usage: Usage{len(words)}})
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
}
