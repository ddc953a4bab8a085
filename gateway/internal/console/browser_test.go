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
	"github.com/actionmesh/actionmesh/transport"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(suite{m}, goleak.Cleanup(process.Clean))
}

// A suite closes the browser after its tests.
type suite struct{ *testing.M }

func (s suite) Run() int {
	defer func() { chromium.stop() }()
	return s.M.Run()
}

// chromium is one process, in which each test has a window with storage of its own.
var chromium = struct {
	sync.Once
	ctx  context.Context
	stop func()
	err  error
}{stop: func() {}}

func newWindow(t testing.TB) (context.Context, context.CancelFunc) {
	if testing.Short() {
		t.Skip("it drives a browser")
	}
	program := check.Program(t, "chromium")
	chromium.Do(func() {
		ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
		chromium.ctx, _ = chromedp.NewContext(ctx)
		chromium.stop = func() {
			_ = chromedp.Cancel(chromium.ctx)
			stop()
		}
		chromium.err = chromedp.Do(chromium.ctx)
	})
	check.OK(t, chromium.err)
	return chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext())
}

// serve returns the address of a gateway, which is mounted under a prefix.
func serve(t testing.TB, m *meshtest.Mesh, cfg gateway.Config) (*httptest.Server, string) {
	return serveOver(t, m.Connect(), cfg)
}

func serveOver(t testing.TB, conn *transport.Conn, cfg gateway.Config) (*httptest.Server, string) {
	g, err := gateway.New(t.Context(), conn, cfg)
	check.OK(t, err)
	server := httptest.NewServer(http.StripPrefix("/mesh", g))
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = g.Close() })
	return server, server.URL + "/mesh/"
}

// A browser is a window of a headless Chromium. An exception or a breach of the content
// security policy in it fails the test.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func open(t testing.TB, url string) browser {
	ctx, stop := newWindow(t)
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
			if err == nil && !strings.HasPrefix(message.Text, "Failed to load resource") && !strings.HasPrefix(message.Text, "WebSocket connection to") && message.Type != "debug" {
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
	// A click at a position would miss an element that the page has moved meanwhile.
	b.until("$(%s)?.offsetParent && !$(%[1]s).click()", selector)
}

func (b browser) types(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// fills opens the playground of an action afresh, and fills it in from names and values.
func (b browser) fills(action string, fields ...string) {
	b.t.Helper()
	b.visit("#/plans")
	b.visit("#/actions/" + action)
	b.until("$('.primary')?.offsetParent")
	for i := 0; i < len(fields); i += 2 {
		switch selector := fmt.Sprintf("[name=%q]", fields[i]); {
		case strings.HasSuffix(fields[i], ".file"):
			b.do(chromedp.SetUploadFiles(chromedp.CSS(selector), fields[i+1:i+2]))
		case fields[i] == "durable":
			b.click(selector)
		default:
			b.sets(selector, fields[i+1])
		}
	}
}

func (b browser) sets(selector, value string) {
	b.t.Helper()
	b.until("$(%s)", selector)
	eval[bool](b, "{ $(%s).value = %s; return ['input', 'change'].every(name => $(%[1]s).dispatchEvent(new Event(name, {bubbles: true}))); }", selector, value)
}

// runs is fills, and runs the action.
func (b browser) runs(action string, fields ...string) {
	b.t.Helper()
	b.fills(action, fields...)
	b.click(".primary")
}

// step runs a subtest in the same window.
func (b browser) step(name string, test func(t *testing.T, b browser)) {
	b.t.(*testing.T).Run(name, func(t *testing.T) { test(t, browser{t, b.ctx}) })
}
