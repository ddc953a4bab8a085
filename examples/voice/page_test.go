package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

// A tab shows the page in a headless Chromium, whose microphone beeps.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, words <-chan time.Time) tab {
	chromium, sdk := check.Program(t, "chromium"), filepath.Join(process.TypeScript(t), "dist")
	m := meshtest.New(t, listenAction, chatAction(func() <-chan time.Time { return words }))
	site, err := newSite(check.Context(t), m.Connect(), sdk)
	check.OK(t, err)
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)

	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("use-fake-device-for-media-stream", true), chromedp.Flag("use-fake-ui-for-media-stream", true))...)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
	})
	check.OK(t, chromedp.Do(ctx, chromedp.Navigate(server.URL)))
	return tab{t, ctx}
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
	check.OK(b.t, err)
	return value
}

func (b tab) text(id string) string {
	return b.eval(fmt.Sprintf("document.getElementById(%q).textContent", id))
}

func (b tab) sees(id, text string) {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Log("the page shows:", b.eval("document.body.innerText"))
		}
	}()
	check.Eventually(b.t, "the page shows "+text, func() bool { return strings.Contains(b.text(id), text) })
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, check.Patience)
	defer cancel()
	check.OK(b.t, chromedp.Do(ctx, steps...))
}

func click(id string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS("#" + id + ":enabled"))
}

func TestThePage(t *testing.T) {
	words := make(chan time.Time, 3)
	b := open(t, words)

	// Text comes out while the microphone is still open.
	b.do(click("listen"))
	b.sees("heard", "A sound at")
	check.Equal(t, b.text("listening"), "Working…")
	b.do(click("stop"))
	b.sees("listening", "Heard ")

	// The worker writes three words, and the rest only after the reload.
	const prompt = "<b>hi</b>"
	for range 3 {
		words <- time.Time{}
	}
	b.do(chromedp.SendKeys(chromedp.CSS("#prompt"), prompt), click("send"))
	b.sees("answer", "You said: "+prompt)
	b.do(chromedp.Reload())
	b.sees("answer", "You said: "+prompt)
	check.Equal(t, b.text("chatting"), "Working…")
	close(words)
	b.sees("chatting", "complete")
	check.Equal(t, b.text("answer"), answerTo(prompt))

	// The same token lets an EventSource read the call.
	events := b.eval(`fetch("token", {method: "POST"}).then((response) => response.text()).then((token) => new Promise((resolve) => {
		const source = new EventSource("mesh/calls/" + sessionStorage.getItem("answer") + "/events?token=" + token);
		let all = "";
		source.onmessage = ({data}) => { all += data; if (data === "[DONE]") { source.close(); resolve(all); } };
		source.onerror = () => resolve("it failed");
	}))`)
	check.Contains(t, events, "once.", "[DONE]")
}
