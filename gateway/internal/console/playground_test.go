package console_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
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

// verbatim returns its JSON, and if that is a number logs so many records.
var verbatim = mesh.Bind(&mesh.Schema{
	Name:    "verbatim",
	Inputs:  []mesh.Port{{Name: "value", Type: mesh.TypeJSON, Unary: true}},
	Outputs: []mesh.Port{{Name: "same", Type: mesh.TypeJSON, Unary: true}},
}, func(ctx context.Context, a *mesh.Action) error {
	chunk, err := a.Input("value").Consume(ctx)
	if err != nil {
		return err
	}
	records, _ := strconv.Atoi(string(chunk.Data))
	for range records {
		mesh.Logger(ctx).Info("busy")
	}
	return a.Output("same").Finalize(ctx, chunk)
})

// serveBehindProxy returns a gateway that the test can cut off or freeze.
func serveBehindProxy(t *testing.T, m *meshtest.Mesh) (*proxy.Proxy, string) {
	server, _ := serve(t, m, gateway.Config{})
	link, err := proxy.Start(server.Listener.Addr().String(), 0)
	check.OK(t, err)
	t.Cleanup(link.Close)
	return link, "http://" + link.Addr() + "/mesh/"
}

func TestPlayground(t *testing.T) {
	t.Parallel()
	ended := make(chan bool, 8)
	m := meshtest.Start(t, meshtest.Config{Lease: 3 * time.Second})
	m.AddWorker(worker.Config{}, append(samples.Bindings(), generate.Bind(answer, mesh.WithDescription(markup), mesh.WithTags(markup)), render.Bind(draw), copyLines, hinted, verbatim)...)
	doomed := m.AddWorker(worker.Config{}, hanging(ended))
	link, url := serveBehindProxy(t, m)
	step := open(t, url).step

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
	step("a download is what -o writes", func(t *testing.T, b browser) {
		const object = `{"price":10.0,"2024":1,"2023":2}`
		for _, c := range []struct{ action, input, value, output, want, shown string }{
			{"lines", "lines.file", "Shopping\n - milk\n", "same", "Shopping\n - milk\n", "Shopping\n - milk"},
			{"echo", "input", "你好\n，\n世界", "output", "你好，世界", "你好，世界"},
			{"verbatim", "value", object, "same", object, "price: 10.0\n2024: 1\n2023: 2"},
			{"tick", "count", "2", "ticks", "1\n2\n", "1\n2"},
		} {
			value, args := c.value, []string{"call", "-s", m.URL(), c.action, "-o", c.output + "=-"}
			if input, isFile := strings.CutSuffix(c.input, ".file"); isFile {
				value = fileOf(t, value)
				args = append(args, input+"=@"+value)
			} else {
				for line := range strings.SplitSeq(value, "\n") {
					args = append(args, input+"="+line)
				}
			}
			written, _, _ := process.Run(t, nil, args...)
			check.Equal(t, written, c.want)
			for _, more := range [][]string{nil, {"durable", ""}} {
				b.runs(c.action, append(more, c.input, value)...)
				b.sees(state, "succeeded")
				b.sees("[data-port="+c.output+"] .output", c.shown)
				check.Equal(t, b.download(c.output)[1], c.want)
			}
		}
		_, body := ask(t, url, "", "POST invoke/lines?upload=lines&download=same", "a\n b\n")
		check.Equal(t, body, "a\n b\n")
	})
	step("says that the log is cut", func(_ *testing.T, b browser) {
		b.runs("verbatim", "value", "400")
		b.sees(".run", "the last 300 of 400 records")
	})
	step("does not alter a file that is not text", func(t *testing.T, b browser) {
		b.runs("lines", "lines.file", fileOf(t, "caf\xe9"), "other.file", fileOf(t, "x"))
		b.sees(".mark", "not UTF-8")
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
			if b.fills("hang"); durable {
				b.click("[name=durable]")
			}
			b.click(".primary")
			b.sees("[data-port=words]", "open", "begun")
			b.click(".cancel")
			b.sees(".run", "cancelled", "incomplete")
			check.Receive(t, ended)
			check.Equal(t, b.download("words"), []string{"words.partial.txt", "begun"})
		}
	})
	step("only leaving the console cancels a live call", func(t *testing.T, b browser) {
		b.runs("hang")
		b.sees("[data-port=words]", "begun")
		b.click(".primary")
		b.sees("form", "has not finished")
		b.click(".run a.id")
		b.sees(".title", "running")
		b.click(".title .cancel")
		b.sees(".title", "cancelled")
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
		link.Drop()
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
	m.AddWorker(worker.Config{}, samples.Bindings()...)
	link, url := serveBehindProxy(t, m)
	b := open(t, url)
	b.runs("says", "durable", "")
	b.sees(".run", "void", "Nearly")
	b.do(chromedp.Reload())
	b.sees(".run", "void", "Nearly")
	link.Cut()
	b.sees("#outage", "does not answer")
	doomed.Kill()
	m.AddWorker(worker.Config{}, says("anew"))
	link.Mend()
	b.sees(".run", "succeeded", "attempt 2")
	check.Equal(t, b.download("words"), []string{"words.txt", "anew"})
	if progress := b.text(".progress"); progress != "" {
		t.Errorf("the lost attempt's progress is shown: %s", progress)
	}

	b.step("a double click makes one call, and an early Cancel ends it", func(t *testing.T, b browser) {
		b.fills("sleep", "duration", "1h", "durable", "")
		// This cancels as soon as the submission has left the page.
		eval[bool](b, `{
			const send = WebSocket.prototype.send;
			WebSocket.prototype.send = function (batch) {
				send.call(this, batch);
				if (new TextDecoder().decode(batch).includes('"submit"')) $('.cancel').click();
			};
			$('.primary').click();
			$('.primary').click();
			return true;
		}`)
		b.sees(state, "cancelled")
		stored, err := m.Dispatcher().List(check.Context(t), dispatcher.ListFilter{Action: "sleep"})
		check.OK(t, err)
		check.True(t, len(stored) == 1 && stored[0].State == dispatcher.Cancelled, "the stored calls are %v", stored)
	})
	b.step("a frozen gateway gets a banner", func(_ *testing.T, b browser) {
		b.until("$('#outage').hidden")
		link.Freeze()
		b.until("!$('#outage').hidden")
		link.Mend()
		b.until("$('#outage').hidden")
	})
}
