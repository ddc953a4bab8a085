package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

// serve returns the address of a gateway, which is mounted under a prefix.
func serve(t testing.TB, m *meshtest.Mesh, cfg gateway.Config) (*httptest.Server, string) {
	g, err := gateway.New(t.Context(), m.Connect(), cfg)
	check.OK(t, err)
	server := httptest.NewServer(http.StripPrefix("/mesh", g))
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = g.Close() })
	return server, server.URL + "/mesh/"
}

// A browser is a headless Chromium. An exception or a breach of the content
// security policy in it fails the test.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func open(t testing.TB, url string) browser {
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(check.Program(t, "chromium")), chromedp.NoSandbox, chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, _ = chromedp.NewContext(ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
		watching.Wait()
	})
	check.OK(t, chromedp.Do(ctx, chromedp.EmulateViewport(1200, 800)))
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err == nil && !strings.HasPrefix(message.Text, "Failed to load resource") && message.Type != "debug" {
				t.Errorf("the page says: %v", message)
			}
		}
	})
	b := browser{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, check.Patience)
	defer cancel()
	check.OK(b.t, chromedp.Do(ctx, steps...))
}

// eval returns the value of an expression, in which $ finds an element. Each %s is a JavaScript string.
func eval[T any](b browser, format string, texts ...string) T {
	b.t.Helper()
	var args []any
	for _, text := range texts {
		quoted, _ := json.Marshal(text)
		args = append(args, quoted)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T]("($ => "+fmt.Sprintf(format, args...)+")(s => document.querySelector(s))", chromedp.EvalAwaitPromise))
	check.OK(b.t, err)
	return value
}

func (b browser) until(format string, texts ...string) {
	b.t.Helper()
	defer func() {
		if b.t.Helper(); b.t.Failed() {
			b.t.Logf("the page shows:\n%.3000s", b.text("body"))
		}
	}()
	check.Eventually(b.t, fmt.Sprint(format, texts), func() bool { return eval[bool](b, "Boolean("+format+")", texts...) })
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return eval[string](b, "$(%s)?.innerText ?? ''", selector)
}

// sees waits until the first element that selector finds shows each text.
func (b browser) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("$(%s)?.innerText.includes(%s)", selector, text)
	}
}

// visit goes to a view, as a link would.
func (b browser) visit(hash string) {
	b.t.Helper()
	eval[bool](b, "location.hash === %s || new Promise(done => { addEventListener('hashchange', () => done(true)); location.hash = %[1]s; })", hash)
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) types(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// runs fills in the playground of an action from names and values, and runs it.
func (b browser) runs(action string, fields ...string) {
	b.t.Helper()
	b.visit("#/actions/" + action)
	for i := 0; i < len(fields); i += 2 {
		if selector := fmt.Sprintf("[name=%q]", fields[i]); strings.HasSuffix(fields[i], ".file") {
			b.do(chromedp.SetUploadFiles(chromedp.CSS(selector), fields[i+1:i+2]))
		} else {
			b.until("$(%s)", selector)
			eval[string](b, "$(%s).value = %s", selector, fields[i+1])
		}
	}
	b.click(".primary")
}
