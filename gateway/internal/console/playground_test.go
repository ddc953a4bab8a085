package console_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

const state = ".run [role=status]"

func fileOf(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "upload.bin")
	check.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// download returns the name and the text of what a pane's button would save.
func (b browser) download(port string) []string {
	return eval[[]string](b, `{
		let link;
		const [click, create] = [HTMLAnchorElement.prototype.click, URL.createObjectURL];
		let blob;
		[HTMLAnchorElement.prototype.click, URL.createObjectURL] = [function () { link = this; }, made => create(blob = made)];
		$(%s).click();
		[HTMLAnchorElement.prototype.click, URL.createObjectURL] = [click, create];
		return blob.text().then(text => [link.download, text]);
	}`, "[data-port="+port+"] button")
}

var hinted = mesh.Define[map[string]any, map[string]any]("hinted",
	mesh.WithJSONSchema("input", `{"anyOf":[{"type":"object","properties":{"title":{"type":"string"}}},{}]}`),
).Bind(func(_ context.Context, data map[string]any) (map[string]any, error) { return data, nil })

func TestPlayground(t *testing.T) {
	t.Parallel()
	ended := make(chan bool, 8)
	m := meshtest.Start(t, meshtest.Config{Lease: 3 * time.Second})
	m.AddWorker(worker.Config{}, append(samples.Bindings(), generate.Bind(answer, mesh.WithDescription(markup), mesh.WithTags(markup)), render.Bind(draw), copyLines, hinted)...)
	doomed := m.AddWorker(worker.Config{}, hanging(ended))
	server, url := serve(t, m, gateway.Config{})
	shared := open(t, url)
	step := func(name string, test func(t *testing.T, b browser)) {
		t.Run(name, func(t *testing.T) { test(t, browser{t, shared.ctx}) })
	}

	step("streams each port, the log and progress", func(t *testing.T, b browser) {
		b.runs("generate", "prompt", "one two three", "temperature", ".5", "seed", "9007199254740993", "terse", "true")
		b.sees(state, "succeeded")
		check.Equal(t, b.text("[data-port=tokens] .output"), "one two three")
		check.Contains(t, b.text("[data-port=usage] details"), "tokens: 3", "temperature: 0.5", "seed: 9007199254740993", "terse: true")
		check.Contains(t, b.text(".run"), "INFO generate asked first=one", "Words 3 of 3")
	})
	step("makes fields of a schema that is only a hint", func(t *testing.T, b browser) {
		b.runs("hinted", "title", "Hello")
		b.sees("[data-port=output]", "title", "Hello")
	})
	step("markup stays text", func(t *testing.T, b browser) {
		b.runs("generate", "prompt", markup)
		b.sees("[data-port=tokens] .output", markup)
		b.sees(".lead", markup)
		inert := func() {
			check.True(t, eval[bool](b, "!$('main img, main script') && document.title != 'taken'"), "markup has become elements")
		}
		inert()
		b.visit("#/actions")
		b.sees(".actions", markup)
		inert()
		check.Contains(t, eval[string](b, "fetch('./').then(page => page.headers.get('Content-Security-Policy'))"), "default-src 'none'", "trusted-types 'none'")
	})
	step("shows media, and offers other bytes", func(t *testing.T, b browser) {
		b.runs("render", "x-tenant", "acme")
		b.until("[...document.querySelectorAll('.output img')].map(image => image.naturalWidth).join() == '160,240' && $('audio')?.duration == 1")
		b.sees(state, "succeeded")
		check.Equal(t, b.download("archive"), []string{"archive.bin", "acme"})
	})
	step("uploads files", func(t *testing.T, b browser) {
		large := strings.Repeat("0123456789", 2_000_000)
		b.runs("sha256", "data.file", fileOf(t, large))
		b.sees("[data-port=digest]", fmt.Sprintf("%x", sha256.Sum256([]byte(large))))
		b.runs("wordcount", "lines.file", fileOf(t, "a b\r\nc\r\n"))
		b.sees("[data-port=counts]", "lines: 2", "words: 3")
		b.runs("echo", "input.file", fileOf(t, large))
		b.sees(state, "succeeded")
		b.sees("[data-port=output]", "20 MB")
	})
	step("keeps indented lines apart", func(t *testing.T, b browser) {
		const text = "if x {\n\ty()\n    z() \n}\n"
		b.runs("lines", "lines.file", fileOf(t, text))
		b.sees(state, "succeeded")
		check.Equal(t, b.download("same")[1], text)
	})
	step("does not alter a file that is not text", func(t *testing.T, b browser) {
		b.runs("lines", "lines.file", fileOf(t, "caf\xe9"), "other.file", fileOf(t, "x"))
		b.sees(".result", "not UTF-8")
	})
	step("names what is wrong", func(_ *testing.T, b browser) {
		b.runs("sleep", "duration", "soon")
		b.sees(".result", "failed", "INVALID_ARGUMENT", `"soon"`)
		b.visit("#/actions/50%")
		b.sees("h1", "50%")
		b.visit("#/actions/slep")
		b.sees("main", "there is no action", "sleep")
	})
	step("keeps a long stream whole, in a small page", func(t *testing.T, b browser) {
		b.runs("tick", "count", "100000", "every", "0s")
		b.sees(state, "succeeded")
		b.sees("[data-port=ticks]", "100,000 values", "99999\n100000")
		check.True(t, eval[int](b, "document.querySelectorAll('*').length") < 1000, "the page grows with the stream")
		check.Equal(t, strings.Count(b.download("ticks")[1], "\n"), 100000)
	})
	step("cancels", func(t *testing.T, b browser) {
		for _, durable := range []bool{false, true} {
			if b.visit("#/actions/hang"); durable {
				b.do(chromedp.Click(chromedp.CSS("[name=durable]")))
			}
			b.runs("hang")
			b.sees("[data-port=words]", "open", "begun")
			b.click(".cancel")
			b.sees(".run", "cancelled", "incomplete")
			check.Receive(t, ended)
			check.Equal(t, b.download("words"), []string{"words.partial.txt", "begun"})
		}
	})
	step("leaving cancels a live call", func(t *testing.T, b browser) {
		b.visit("#/")
		b.runs("hang")
		b.sees("[data-port=words]", "begun")
		b.visit("#/")
		check.Receive(t, ended)

		b.runs("hang")
		b.sees("[data-port=words]", "begun")
		b.do(chromedp.Navigate(url + "healthz")) // the browser keeps the page for its back button
		select {
		case <-ended:
		case <-time.After(20 * time.Second):
			t.Error("the handler works on")
		}
		b.do(chromedp.Navigate(url))
	})
	step("a cut stream does not look complete", func(_ *testing.T, b browser) {
		b.runs("hang")
		b.sees("[data-port=words]", "begun")
		server.CloseClientConnections()
		b.sees(".run", "lost", "incomplete", "was cut")
		b.runs("hang")
		b.sees("[data-port=words]", "open", "begun")
		doomed.Kill()
		b.sees(".run", "failed", "incomplete", "UNAVAILABLE")
	})
}

func TestADurableCallInThePlayground(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: 2 * time.Second})
	says := func(word string) mesh.Binding {
		return mesh.Func("says", func(ctx context.Context, in hangIn) (none struct{}, _ error) {
			_ = in.Words.Put(ctx, word)
			if word == "void" {
				mesh.ReportProgress(ctx, mesh.Progress{Done: 9, Total: 10, Message: "Nearly"})
				<-ctx.Done()
			}
			return none, ctx.Err()
		}, mesh.Idempotent())
	}
	doomed := m.AddWorker(worker.Config{}, says("void"))
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url+"#/actions/says")
	b.click("[name=durable]")
	b.runs("says")
	b.sees(".run", "void", "Nearly")
	doomed.Kill()
	m.AddWorker(worker.Config{}, says("anew"))
	b.sees(".run", "succeeded", "attempt 2")
	check.Equal(t, b.download("words"), []string{"words.txt", "anew"})
	if progress := b.text(".progress"); progress != "" {
		t.Errorf("the lost attempt's progress is shown: %s", progress)
	}

	eval[bool](b, "{ const real = fetch; fetch = (path, options) => path.endsWith('/events') ? Promise.reject() : real(path, options); return true; }")
	b.runs("says")
	b.sees(".run", "does not answer")
	check.Equal(t, b.text(state), "lost") // the call is stored, and has not failed
}
