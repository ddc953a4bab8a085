package console_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

var screenshots = flag.String("screenshots", "", "after some minutes of load, save a picture of each view in this folder")

// load makes calls at a changing pace, for some minutes and until the test ends.
func load(t *testing.T, m *meshtest.Mesh) {
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	ctx := t.Context()
	for caller := range 36 {
		calls.Go(func() {
			for ctx.Err() == nil {
				_, _ = samples.Sleep.Invoke(ctx, m, samples.SleepIn{Duration: fmt.Sprint(100+rand.IntN(1200), "ms")})
				_, _ = generate.Invoke(ctx, m, generateIn{Prompt: "a b c"})
				if caller%9 == 0 {
					_, _ = samples.Tick.Invoke(ctx, m, samples.TickIn{Count: 3, Every: []string{"40ms", "90ms", "soon"}[rand.IntN(3)]})
				}
				time.Sleep(time.Duration(time.Now().Unix()%23*rand.Int64N(90)) * time.Millisecond)
			}
		})
	}
	time.Sleep(5 * time.Minute)
}

func TestEveryViewFitsAPhoneInBothThemes(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{Topology: meshtest.Leaf})
	for _, site := range []*meshtest.Mesh{m, m, m, m.Remote()} {
		site.AddWorker(worker.Config{Slots: 6}, append(samples.Bindings(), generate.Bind(answer), render.Bind(draw))...)
	}
	_, url := serve(t, m, gateway.Config{})
	stored, err := dispatcher.Submit(ctx, m.Dispatcher(), generate, generateIn{Prompt: "This answer is stored."}, dispatcher.SubmitOptions{})
	check.OK(t, err)
	stuck := mesh.NewAction(samples.WordCount.Schema())
	check.OK(t, stuck.Call(t.Context(), m))
	b := open(t, url)
	if *screenshots != "" {
		load(t, m)
	}
	backgrounds := map[string]bool{}
	for _, width := range []int64{1200, 360} {
		b.do(chromedp.EmulateViewport(width, 700))
		for _, view := range []struct {
			name, sign string
			open       func()
		}{
			{"overview", "4 workers", func() { b.visit("#/") }},
			{"catalogue", "8 actions", func() { b.visit("#/actions") }},
			{"playground", "succeeded", func() {
				b.runs("generate", "prompt", "Why does a cut stream never look complete?", "temperature", "0.7")
			}},
			{"media", "succeeded", func() { b.runs("render", "x-tenant", "acme") }},
			{"calls", stuck.ID(), func() { b.visit("#/calls") }},
			{"plans", "No schedule", func() { b.visit("#/plans") }},
			{"live", "waits for the caller", func() { b.visit("#/calls/" + stuck.ID()) }},
			{"durable", "is stored.", func() { b.visit("#/calls/" + stored) }},
		} {
			view.open()
			b.sees("main", view.sign)
			check.True(t, eval[bool](b, "document.documentElement.scrollWidth <= innerWidth"), "%s is wider than %d", view.name, width)
			if *screenshots != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				check.OK(t, err)
				check.OK(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprint(view.name, "-", width, ".png")), picture, 0o644))
			}
		}
		backgrounds[eval[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		b.click("#theme")
	}
	check.Equal(t, len(backgrounds), 2)
}

// BenchmarkLargeMesh times the views with 2,000 actions and 300 workers, each
// with 100 of them, and a stream of 100,000 values.
func BenchmarkLargeMesh(b *testing.B) {
	m, actions := meshtest.New(b, samples.Bindings()...), manyActions(2000)
	for i := range 299 {
		m.AddWorker(worker.Config{}, actions[i%20*100:][:100]...)
	}
	_, url := serve(b, m, gateway.Config{})
	page := open(b, url)
	page.sees(".lead", "300 workers", "2,006 actions")
	for name, steps := range map[string]func(){
		"overview": func() {
			page.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
			page.sees(".lead", "300 workers")
		},
		"catalogue": func() {
			page.visit("#/calls")
			page.visit("#/actions")
			page.sees(".lead", "2,006 actions")
		},
		"stream": func() {
			page.runs("tick", "count", "100000", "every", "0s")
			page.sees(state, "succeeded")
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				steps()
			}
		})
	}
}
