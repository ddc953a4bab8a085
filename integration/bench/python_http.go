package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// token is TOKEN of python/work.py.
	token = "a-token-of-thirty-two-characters"
	// Each of httpStreams readers asks for httpTokens at a time.
	httpStreams, httpTokens = 8, 500
)

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: time.Minute}

// httpWorkloads has one Go client post the same bodies to each server.
func (p *pythonRig) httpWorkloads() []workload {
	ours := sync.OnceValue(func() string {
		p.worker()
		return p.spawn("gateway", p.url)
	})
	ray := p.server("serve_ray.py")
	row := func(name, action string, measure func(url string) float64) workload {
		w, lit := workload{name: name, unit: "k/s"}, p.server("serve_lit.py", action)
		path := "/invoke/" + action
		for i, name := range []string{"Ray Serve, no proxy", "Ray Serve"} {
			w.addIfInstalled(name, "ray,starlette", func() float64 { return measure(strings.Fields(ray().value)[i] + path) })
		}
		w.addIfInstalled("LitServe", "litserve", func() float64 { return measure(lit().value + path) })
		w.addIfInstalled("actionmesh", sdkModules, func() float64 { return measure(ours() + path) })
		return w
	}
	return []workload{row("python HTTP calls", "py_text", httpCalls), row("python HTTP tokens", "py_tokens", httpTokenRate)}
}

// A request is a body, and what its answer must contain how many times.
type request struct {
	url, accept, body string
	want              string
	times             int
}

func (r request) send() error {
	post := must(http.NewRequestWithContext(ctx, http.MethodPost, r.url, strings.NewReader(r.body)))
	post.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {r.accept}}
	response, err := httpClient.Do(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && bytes.Count(answer, []byte(r.want)) != r.times {
		err = fmt.Errorf("%s answered %s: %.200s", r.url, response.Status, answer)
	}
	return err
}

// awaitServer returns once the request succeeds.
func (r request) awaitServer() {
	deadline := time.Now().Add(time.Minute)
	for err := r.send(); err != nil; err = r.send() {
		if time.Now().After(deadline) {
			ok(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func httpCalls(url string) float64 {
	text := string(filler[:128])
	r := request{url, "application/json", `{"arguments":{"text":"` + text + `"}}`, text, 1}
	r.awaitServer()
	return perSecond(64, func() { ok(r.send()) }) / 1000
}

// httpTokenRate lets every stream end, since a slow server ends few in a measurement.
func httpTokenRate(url string) float64 {
	r := request{url, "text/event-stream", fmt.Sprintf(`{"arguments":{"count":%d}}`, httpTokens), token, httpTokens}
	r.awaitServer()
	var (
		readers sync.WaitGroup
		tokens  atomic.Int64
	)
	began := time.Now()
	for range httpStreams {
		readers.Go(func() {
			for time.Since(began) < *span {
				ok(r.send())
				tokens.Add(httpTokens)
			}
		})
	}
	readers.Wait()
	return float64(tokens.Load()) / time.Since(began).Seconds() / 1000
}
