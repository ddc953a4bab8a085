package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// streamWords writes tokens that are plain text, as those of a model are.
var streamWords = mesh.Define[streamIn[string], none]("stream_words")

func writeWords(ctx context.Context, in streamIn[string]) (none, error) {
	return none{}, producePieces(in.Order.Span, func(p piece) error { return in.Chunks.Put(ctx, p.Text) })
}

func (r *rig) eventWorkloads() []workload {
	gatewayURL := sync.OnceValue(func() string { return r.spawn("gateway", r.url) })
	native := func() (count int) {
		must(streamWords.Invoke(ctx, r.mesh, streamIn[string]{order{Span: *span}, mesh.Each(func(_ context.Context, word string) error {
			if count++; word != token {
				return errors.New("a token has changed")
			}
			return nil
		})}))
		return count
	}
	millions := func(stream func() int) func() float64 {
		return func() float64 {
			request{gatewayURL() + "/invoke/echo_once", "application/json", `{"arguments":{"input":"YQ=="}}`, "YQ==", 1}.awaitServer()
			began := time.Now()
			return float64(stream()) / time.Since(began).Seconds() / 1e6
		}
	}
	return []workload{
		{"tokens as events", "M/s", []contender{{"native", millions(native)}, {"server-sent", millions(func() int { return readEvents(gatewayURL()) })}}},
		{"gateway calls", "k/s", []contender{{"HTTP", func() float64 {
			r := request{gatewayURL() + "/invoke/echo_once", "application/json", `{"arguments":{"input":"` + token + `"}}`, "result", 1}
			r.body = strings.ReplaceAll(r.body, "-", "A")
			r.awaitServer()
			return perSecond(64, func() { ok(r.send()) }) / 1000
		}}}},
	}
}

// readEvents counts the events that hold a token.
func readEvents(gatewayURL string) (count int) {
	body := fmt.Sprintf(`{"arguments":{"order":{"size":0,"span":%d,"count":0,"every":0}}}`, *span)
	post := must(http.NewRequestWithContext(ctx, http.MethodPost, gatewayURL+"/invoke/stream_words", strings.NewReader(body)))
	post.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"text/event-stream"}}
	response := must(httpClient.Do(post)) //nolint:bodyclose // the linter does not see through must
	defer response.Body.Close()
	lines, end, succeeded := bufio.NewScanner(response.Body), []byte(`"value":"`+token+`"}}`), false
	lines.Buffer(make([]byte, 64<<10), 64<<10)
	for lines.Scan() {
		if line := lines.Bytes(); bytes.HasSuffix(line, end) {
			count++
		} else if len(line) > 0 {
			succeeded = succeeded || bytes.HasPrefix(line, []byte(`data: {"type":"result"`))
		}
	}
	if !succeeded {
		ok(fmt.Errorf("the events have no result: %s, %w", response.Status, lines.Err()))
	}
	return count
}
